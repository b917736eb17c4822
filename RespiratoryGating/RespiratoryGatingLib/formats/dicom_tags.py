"""The calibration, region and ECG of a DICOM cine. Nothing that names the patient is read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from OrganMotionLib.formats.dicom import timing
from OrganMotionLib.formats.dicom.frames import Frame, read_frames
from OrganMotionLib.formats.dicom.headers import PARSING_ERRORS, parsing
from OrganMotionLib.formats.images import LPS_TO_RAS
from RespiratoryGatingLib import methods

TWO_DIMENSIONAL = 1  # a Region Spatial Format (PS3.3 C.8.5.5.1.1)
CENTIMETRES = 3  # a region's Physical Units
TRANSOESOPHAGEAL = re.compile(r"(?<![a-z])(tee|toe)(?![a-z])|esophageal", re.IGNORECASE)
NO_ECG = re.compile("resp|audio|sound|doppler|phono|pressure|median", re.IGNORECASE)  # labels of other waveforms


@dataclass(frozen=True)
class Stated:
    """What a cine's files say of its frames: their rows and columns, and their times (frames,) in seconds."""

    shape: tuple[int, int]
    times: np.ndarray | None
    hints: methods.recording.Hints


def read_stated(paths: Sequence[Path]) -> Stated:
    """It has no times unless they rise through the files as they are listed."""
    with parsing():
        listed = read_frames(paths)
        frames, times = timing.in_time_order(listed)
        times = times if frames == listed else None
        hints = hints_of(frames[0], is_timed=times is not None)
        size = pixel_size(frames[0])
        return Stated(
            frames[0].shape, times, replace(hints, pixel_size=() if np.allclose(size, 1) else (*size.tolist(),))
        )


def hints_of(first: Frame, is_timed: bool) -> methods.recording.Hints:
    rectangle, __ = _largest_region(first)
    r_waves = tuple(_r_waves(first.header.tags).tolist()) if is_timed else ()
    return methods.recording.Hints(
        rectangle,
        modality=str(first.get("Modality", "")),
        r_waves=r_waves,
        is_transoesophageal=_is_transoesophageal(first),
    )


def _is_transoesophageal(first: Frame) -> bool:
    """By Image Type, whose third value may be TEE; by the probe's or the view's name; or by their codes."""
    names = [first.get(keyword, "") for keyword in ("ImageType", "TransducerData", "ViewName")]
    for keyword in ("TransducerApplicationCodeSequence", "ViewCodeSequence"):
        names += [code.get("CodeMeaning", "") for code in first.get(keyword, [])]
    return any(TRANSOESOPHAGEAL.search(str(name)) for name in names)


def pixel_to_ras(first: Frame) -> np.ndarray:
    """(4, 4): in the patient if the file says where; otherwise upright, and with pixels of 1 if it gives no size."""
    if first.is_in_patient and first.pixel_to_lps is not None:
        return LPS_TO_RAS @ first.pixel_to_lps
    size = np.ones(2) if first.spacing is None else first.spacing
    __, region = _largest_region(first)
    if region.get("PhysicalUnitsXDirection") == CENTIMETRES:
        stated = 10 * np.abs(np.array([region.PhysicalDeltaX, region.PhysicalDeltaY], float))
        size = stated if np.all((stated > 0) & np.isfinite(stated)) else size
    return LPS_TO_RAS @ np.diag([*size, 1, 1])


def pixel_size(frame: Frame) -> np.ndarray:
    """(2,): mm across and down."""
    return np.linalg.norm(pixel_to_ras(frame)[:3, :2], axis=0)


def _largest_region(first: Frame) -> tuple[tuple[float, ...], Dataset]:
    """Of the 2D ones, with its left, top, width and height. Other regions hold an ECG, Doppler or M-mode."""
    images: dict[tuple[float, ...], Dataset] = {}
    for region in first.get("SequenceOfUltrasoundRegions", []):
        if region.get("RegionSpatialFormat") == TWO_DIMENSIONAL:
            left = int(region.RegionLocationMinX0)
            top = int(region.RegionLocationMinY0)
            images[left, top, region.RegionLocationMaxX1 - left + 1, region.RegionLocationMaxY1 - top + 1] = region
    rectangle = max(images, key=lambda box: box[2] * box[3], default=())
    return rectangle, images.get(rectangle, Dataset())


def _r_waves(tags: Dataset) -> np.ndarray:
    """Seconds from the first frame. The ECG is only a check, so a damaged one is passed over."""
    with suppress(*PARSING_ERRORS):
        stated = np.array(tags.get("RWaveTimeVector") or [], float, ndmin=1)
        if stated.size and np.isfinite(stated).all():
            return np.unique(stated) / 1000
        for index, group in enumerate(tags.get("WaveformSequence") or []):
            if not NO_ECG.search(str(group.get("MultiplexGroupLabel") or "")):
                leads = tags.waveform_array(index)
                strongest = leads[:, np.ptp(leads, axis=0).argmax()]
                start = float(group.get("MultiplexGroupTimeOffset") or 0) / 1000
                return start + methods.ecg.r_waves(strongest, float(group.SamplingFrequency))
    return np.zeros(0)
