"""MRML nodes in, MRML nodes out. The panel, the command line and scripts all call this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import OrganMotionLib.methods as shared_methods
from LungParcellationLib import formats, methods
from LungParcellationLib.options import (
    MarkerOptions,
    ParcellationOptions,
    PetOptions,
    RegisterOptions,
    SubjectOptions,
)
from LungParcellationLib.scene import sample, scans, templates, transforms
from LungParcellationLib.scene.results import MarkerResults, ParcellationResults, PetResults, RegistrationResults
from OrganMotionLib.errors import InputError, refuse
from OrganMotionLib.job import SILENT, Job, Progress
from OrganMotionLib.paths import existing
from OrganMotionLib.scene import host, inputs, markups, sequences, texts
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Into

Scan = Node | Sequence[Node] | str | Path
Outcome = TypeVar("Outcome")

MOST_POINTS = 50


class LungParcellationLogic:
    """Each `…_job` reads the scene at once and returns the rest as a `Job`; its twin runs that job to the end.

    A scan is a sequence of volumes, its proxy or browser, a list of volumes, or a path, which is read when its turn
    comes. `cache` is the folder for finished registrations: True for the user's own, False for none.
    """

    def __init__(self, cache: str | Path | bool = True) -> None:
        self.cache = formats.cache.default_folder() if cache is True else Path(cache) if cache else None

    def load(self, path: str | Path, name: str = "Subject") -> Node:
        return self.load_job([path], name).run()

    def register(
        self,
        fixed: Node,
        moving: Node,
        options: RegisterOptions | None = None,
        progress: Progress = SILENT,
        **more: Any,
    ) -> RegistrationResults:
        return self.register_job(fixed, moving, options or RegisterOptions(), **more).run(progress)

    def parcellate(
        self,
        subjects: Sequence[Scan],
        options: ParcellationOptions | None = None,
        progress: Progress = SILENT,
        **more: Any,
    ) -> ParcellationResults:
        return self.parcellation_job(subjects, options or ParcellationOptions(), **more).run(progress)

    def advise_markers(
        self,
        template: Node | Sequence[Scan],
        image: Node | None,
        lesions: Node,
        options: MarkerOptions | None = None,
        progress: Progress = SILENT,
        **more: Any,
    ) -> MarkerResults:
        return self.marker_job(template, image, lesions, options or MarkerOptions(), **more).run(progress)

    def study_pet(
        self, subject: Scan, options: PetOptions | None = None, progress: Progress = SILENT, **more: Any
    ) -> PetResults:
        return self.pet_job(subject, options or PetOptions(), **more).run(progress)

    def load_job(self, paths: Sequence[str | Path], name: str = "Subject") -> Job[Node]:
        """One scan, from a file, a folder, or a file a gate. It gets `name`: the file's may be the patient's."""
        files = [existing(path) for path in paths]
        return inputs.job(
            lambda progress: formats.scans.read_gates(files, progress.part(0, 1, "Reading")),
            scans.add_scan,
            name,
        )

    def load_template(self, path: str | Path) -> Node:
        data = formats.template_file.read_bytes(existing(path))
        return templates.set_template(host.add_node(texts.TEXT, "Motion template"), data)

    def load_transforms(self, path: str | Path) -> Node:
        return sequences.add_sequence(sequences.read_sequence(existing(path)), "Ready transforms")

    def load_points(self, path: str | Path, name: str) -> Node:
        """From a .mrk.json file or a table."""
        if (file := existing(path)).suffix.lower() == ".json":
            lists = [points for kind, points in markups.read_markups(file) if kind == "Fiducial"]
        else:
            lists = [formats.landmarks.read_landmarks(file)]
        if not lists:
            raise InputError("The file holds no points. Place them in a point list, and save that.")
        return markups.add_markups("Fiducial", np.vstack(lists), name)

    def sample_job(self, voxel: float = 5.0) -> Job[sample.Sample]:
        """Generated torsos, in voxels of about `voxel` mm."""
        return Job(_serial(partial(sample.generate, voxel)), sample.add_sample)

    def clear_cache(self) -> int:
        """Returns the bytes freed."""
        return formats.cache.Cache(self.cache).trim(0) if self.cache else 0

    def why_not_subjects(self, subjects: Sequence[Scan], fewest_gates: int = 2) -> str:
        """What keeps these scans from being used, or nothing. A path is judged when it is read."""
        if not subjects:
            return "Choose the subjects, open a 4D scan, or load the sample."
        for number, subject in enumerate(subjects, 1):
            if isinstance(subject, str | Path):
                continue
            gates = scans.gate_nodes(subject)
            if not gates or not scans.is_grey_volume(gates[0]):
                return f"Subject {number} holds no grey volumes. Choose a 4D CT or MR scan."
            if len(gates) < fewest_gates:
                return f"This needs at least {fewest_gates} gates, and subject {number} has {len(gates)}."
        return ""

    def why_not_markers(self, template: Node | Sequence[Scan] | None, lesions: Node | None) -> str:
        if not template:
            return "Choose a template or the patient's own 4D scan, or load the sample."
        if isinstance(template, list | tuple) and (reason := self.why_not_subjects(template, 4)):
            return reason
        return "" if lesions and len(markups.world_points(lesions)) else "Place a lesion on the patient's image."

    def why_not_register(self, fixed: Node | None, moving: Node | None, landmarks: Sequence[Node] = ()) -> str:
        if fixed is None or moving is None:
            return "Choose the fixed and the moving image, or load the sample."
        if not (scans.is_grey_volume(fixed) and scans.is_grey_volume(moving)):
            return "Registration takes two single grey volumes. Choose one gate of each scan."
        counts = [len(markups.world_points(node)) for node in landmarks]
        if counts and (len(counts) != 2 or counts[0] != counts[1] or not counts[0]):
            return "Landmarks come in pairs. Give as many on the moving image as on the fixed, in the same order."
        return ""

    def register_job(
        self,
        fixed: Node,
        moving: Node,
        options: RegisterOptions,
        landmarks: Sequence[Node] = (),
        into: Into = None,
    ) -> Job[RegistrationResults]:
        """`landmarks` are the fixed and the moving point list."""
        refuse(self.why_not_register(fixed, moving, landmarks))
        images = scans.read_volume(fixed), scans.read_volume(moving)
        pairs = (markups.world_points(landmarks[0]), markups.world_points(landmarks[1])) if landmarks else None
        return RegistrationResults.job(
            _serial(partial(methods.pair.register_pair, *images, options, pairs)),
            into,
            options,
            fixed=[fixed],
            moving=[moving],
            fixed_landmarks=landmarks[:1],
            moving_landmarks=landmarks[1:],
        )

    def parcellation_job(
        self,
        subjects: Sequence[Scan],
        options: ParcellationOptions,
        ready_transforms: Sequence[Node | None] = (),
        into: Into = None,
    ) -> Job[ParcellationResults]:
        """`ready_transforms` has a sequence of transforms, or None, for each subject."""
        parcellate = self._parcellator(subjects, options, ready_transforms)

        def compute(progress: Progress) -> tuple[methods.parcellation.Parcellation, bytes]:
            found = parcellate(progress)
            return found, formats.template_file.to_bytes(found.template)

        return ParcellationResults.job(_serial(compute), into, options, **_cohort(subjects, ready_transforms))

    def marker_job(
        self,
        template: Node | Sequence[Scan],
        image: Node | None,
        lesions: Node,
        options: MarkerOptions,
        subject_options: SubjectOptions | None = None,
        ready_transforms: Sequence[Node | None] = (),
        into: Into = None,
    ) -> Job[MarkerResults]:
        """`template` is a template's node, or a list of scans to make one from, such as the patient's own.

        `image` is the patient's volume or sequence; None if the patient is the template's reference subject.
        """
        refuse(self.why_not_markers(template, lesions))
        points, gates = _points(lesions), []
        if image is not None:
            gates = scans.read_gates(image if image.IsA("vtkMRMLSequenceNode") else [image])
        if isinstance(template, list | tuple):
            settings = replace((subject_options or SubjectOptions()).only(ParcellationOptions), robustness=False)
            parcellate, data = self._parcellator(template, settings, ready_transforms), None
        else:
            data = templates.template_bytes(template)

        def compute(progress: Progress) -> methods.advice.Advice:
            for gate in gates:
                methods.images.check_image(gate)
            if data is None:
                found, progress = parcellate(progress.part(0, 0.8)).template, progress.part(0.8, 1)
            else:
                found = formats.template_file.from_bytes(data)
            exhale = methods.body.find_exhale(gates, progress.part(0, 0)) if len(gates) > 1 else 0
            return methods.advice.advise(found, gates[exhale] if gates else None, points, options, progress)

        source = _cohort(template, ready_transforms) if data is None else {"template": [template]}
        return MarkerResults.job(_serial(compute), into, options, patient=[image], lesions=[lesions], **source)

    def pet_job(
        self,
        subject: Scan,
        options: PetOptions,
        lesions: Node | None = None,
        sites: Node | None = None,
        ready_transforms: Sequence[Node | None] = (),
        into: Into = None,
    ) -> Job[PetResults]:
        """Without `lesions`, two go in each lung. `sites` are tried beside a marker in each region."""
        refuse(self.why_not_subjects([subject], 4))
        settings = replace(options.only(ParcellationOptions), robustness=False)
        parcellate = self._parcellator([subject], settings, ready_transforms)
        places, markers = (
            _points(node) if node and node.GetNumberOfDefinedControlPoints() else None for node in (lesions, sites)
        )

        def compute(progress: Progress) -> methods.pet.Study:
            found = parcellate(progress.part(0, 0.5))
            return methods.pet.study(found, options, places, markers, progress.part(0.5, 1))

        cohort = _cohort([subject], ready_transforms)
        return PetResults.job(
            _serial(compute),
            into,
            options,
            pet_subject=cohort.pop("subjects"),
            pet_lesions=[lesions],
            pet_sites=[sites],
            **cohort,
        )

    def _parcellator(
        self, subjects: Sequence[Scan], options: ParcellationOptions, ready: Sequence[Node | None]
    ) -> Callable[[Progress], methods.parcellation.Parcellation]:
        if not isinstance(subjects, list | tuple):
            subjects = [subjects]
        refuse(self.why_not_subjects(subjects))
        if len(ready) not in (0, len(subjects)):
            raise InputError(f"Give ready transforms for each of the {len(subjects)} subjects, or for none.")
        cohort = [_subject(*pair) for pair in zip(subjects, ready or [None] * len(subjects), strict=True)]
        cache = formats.cache.Cache(self.cache) if self.cache else None

        def parcellate(progress: Progress) -> methods.parcellation.Parcellation:
            recall = cache.recall if cache else methods.motion.compute_anew
            found = methods.parcellation.parcellate(cohort, options, recall, progress)
            if cache:
                cache.trim()
            return found

        return parcellate


def _cohort(subjects: Sequence[Scan] | Scan, ready: Sequence[Node | None]) -> dict[str, list[Node]]:
    """The inputs that are nodes, by the panel's selectors."""
    listed = subjects if isinstance(subjects, list | tuple) else [subjects]
    return {
        "subjects": [scan for scan in listed if not isinstance(scan, str | Path | list | tuple)],
        "gate_volumes": [gate for scan in listed if isinstance(scan, list | tuple) for gate in scan],
        "ready_transforms": [node for node in ready if not isinstance(node, list | tuple)],
    }


def _subject(scan: Scan, ready: Node | None) -> methods.motion.Subject:
    if isinstance(scan, str | Path):
        given = transforms.read_transforms(ready, np.eye(4)) if ready else []
        return methods.motion.Subject(partial(formats.scans.read_gates, [existing(scan)]), given)
    gates = scans.read_gates(scan)
    to_world = scans.to_world(scans.placing_node(scan) or scans.gate_nodes(scan)[0])
    return methods.motion.Subject(lambda _: gates, transforms.read_transforms(ready, to_world) if ready else [])


def _serial(compute: Callable[[Progress], Outcome]) -> Callable[[Progress], Outcome]:
    def on_one_blas_thread(progress: Progress) -> Outcome:
        with shared_methods.parallel.serial_blas():
            return compute(progress)

    return on_one_blas_thread


def _points(node: Node) -> np.ndarray:
    points = markups.world_points(node)
    if len(points) > MOST_POINTS or not np.isfinite(points).all():
        raise InputError(f"Lesions and sites are at most {MOST_POINTS} points with numbers for coordinates. Use fewer.")
    return points
