"""What the OrganMotion workflows share."""

__version__ = "0.3.0"

RESEARCH_ONLY = "For research only. Not for diagnosis or treatment."
