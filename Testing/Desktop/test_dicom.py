"""What Slicer's own DICOM browser loads, as the panels' input; and DICOM out of them."""

import json
from dataclasses import replace

import numpy as np
import pydicom
import qt
import slicer

import dicom_files
from desktop import PanelTest, idle, shown_in
from dicom_tools import assert_valid
from lung_cases import true_path
from LungParcellationLib.methods import phantom as lung
from OrganMotionLib.formats.dicom import source
from OrganMotionLib.scene import host, markups, sequences
from RespiratoryGatingLib.methods import phantom as ultrasound
from shared import data


def open_structure(test, path, name):
    def answer():
        dialog = qt.QApplication.activeModalWidget()
        if dialog is not None and dialog.inherits("QInputDialog"):
            dialog.setTextValue(name)
            dialog.accept()

    timer = qt.QTimer()
    timer.timeout.connect(answer)
    timer.start(50)
    test.run_job(test.ui.open_targets, choosing=path)
    timer.stop()


class Browsing(PanelTest):
    def setUp(self):
        if not hasattr(slicer.modules, "dicom"):
            self.skipTest("this Slicer has no DICOM module")
        super().setUp()
        from DICOMLib import DICOMUtils

        self.enterContext(DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")))

    def browse(self, folder):
        """Imports the folder, and loads all its series as the browser offers them."""
        from DICOMLib import DICOMUtils

        DICOMUtils.importDicom(str(folder))
        database = slicer.dicomDatabase
        studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
        series = [each for study in studies for each in database.seriesForStudy(study)]
        DICOMUtils.loadSeriesByUID(series[1::2] + series[::2])  # in no useful order
        idle(0.2)

    def export(self, name):
        (out := self.folder / name).mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        return out


class BrowsedCine(Browsing):
    module, tab = "RespiratoryGating", 0

    def test_dicom_cine_from_the_browser_has_its_own_times_and_pixel_size(self):
        """The browser gives no size to a file of several regions, and no uneven times."""
        made = ultrasound.scan(seed=1)
        kept = np.flatnonzero(np.arange(len(made.amplitude)) % 7 != 3)
        frames = np.array(made.recording.frames)[kept]
        times = made.recording.times[kept]
        size = made.recording.pixel_size
        box = {"RegionLocationMinX0": 0, "RegionLocationMaxX1": frames.shape[2] - 1, "RegionLocationMinY0": 0}
        scale = {"PhysicalUnitsXDirection": 3, "PhysicalDeltaX": size[0] / 10, "PhysicalDeltaY": size[1] / 10}
        image = dicom_files.item(**box, **scale, RegionLocationMaxY1=frames.shape[1] - 1, RegionSpatialFormat=1)
        trace = dicom_files.item(**box, RegionLocationMaxY1=5, RegionSpatialFormat=4)
        cine = dicom_files.image(frames, Modality="US", SeriesInstanceUID="1.2.3", InstanceNumber=1)
        cine.SequenceOfUltrasoundRegions = [image, trace]
        cine.FrameTimeVector = (1000 * np.diff(times, prepend=times[0])).round(3).tolist()
        path = dicom_files.save(cine, self.folder / "cine" / "IM1")
        self.browse(path.parent)
        self.ui.frames.setCurrentNode(host.nodes_of(sequences.SEQUENCE)[0])
        self.panel.binder.choose("targets", [markups.add_markups("Fiducial", np.array([[-110.0, -100, 0]]), "Vessel")])
        self.run_job(self.ui.apply)
        results = self.panel.results
        self.screenshot("dicom-browser-cine")
        np.testing.assert_allclose(results.signal["time_s"], times - times[0], atol=1e-3)
        self.assertGreater(np.corrcoef(results.signal["amplitude"], made.amplitude[kept])[0, 1], 0.95)
        self.assertFalse(self.ui.export_dicom.visible)
        logic = self.panel.logic
        opened = logic.find_breathing(logic.load(path), targets=[(110, 100)])
        self.assertAlmostEqual(results.figures.targets[0].travel_3d_mm, opened.figures.targets[0].travel_3d_mm, 1)


class BrowsedEcho(Browsing):
    module, tab = "RespiratoryGating", 2

    def test_dicom_echo_of_a_scanner_from_the_browser(self):
        (folder := self.folder / "clip").mkdir()
        (folder / "IM1").write_bytes(data("echo/two-beats.dcm").read_bytes())
        self.browse(folder)
        self.ui.frames.setCurrentNode(host.nodes_of(sequences.SEQUENCE)[0])
        self.run_job(self.ui.apply)
        self.screenshot("dicom-browser-echo")
        self.assertAlmostEqual(self.panel.results.summary["beats_per_minute"], 123, delta=6)  # by its burned-in ECG


class Browsed4DCT(Browsing):
    module = "LungParcellation"
    torso = replace(lung.patient(7), gates=4, tumour_mm=30)

    def setUp(self):
        super().setUp()
        self.panel.logic.cache = self.folder / "cache"
        self.ui.task.currentIndex = self.ui.task.findData("motion")
        self.addCleanup(setattr, self.ui.export_dicom, "checked", False)

    def assert_exports_with_the_patient(self, name, known=dicom_files.PATIENT):
        self.ui.export_dicom.checked = True
        out = self.export(name)
        for path in (out / "dicom").rglob("*.dcm"):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
                self.assertEqual(header.get(keyword), known.get(keyword))
        others = b"".join(path.read_bytes() for path in out.iterdir() if path.is_file())
        self.assertFalse(b"Quirin" in others or dicom_files.PATIENT["PatientID"].encode() in others)
        self.assertIn("dicom/average/0001.dcm", json.loads((out / "summary.json").read_text())["files"])
        return out

    def test_dicom_4d_ct_from_the_browser_takes_a_gtv_and_gives_an_itv(self):
        def time_it(dataset, gate, _k):
            dataset.SeriesTime = f"10110{gate}"  # by which the browser makes one sequence

        self.browse(dicom_files.write_series(self.folder / "scan", self.torso.scan(), time_it))
        (scan,) = host.nodes_of(sequences.SEQUENCE)
        self.ui.scan.setCurrentNode(scan)
        path = true_path(self.torso)
        heights = self.torso.grid.points()[:, 0, 0, 2]
        drawn = {name: ("", dicom_files.ball(path[2], size, heights)) for name, size in (("GTV", 20), ("Core", 15))}
        structures = dicom_files.structure_set(drawn, dicom_files.series_uid(2))
        open_structure(self, dicom_files.save(structures, self.folder / "RS"), "Core")
        self.run_job(self.ui.apply)
        figures = self.panel.results.figures
        self.assertEqual((figures.target_gate, figures.targets[0].target), (2, "Core"))
        self.assertLess(np.linalg.norm(figures.targets[0].mean_position_ras - path.mean(0)), 2)
        self.assertEqual(shown_in("Red"), sequences.proxy_of(scan))
        self.assertFalse((self.export("plain") / "dicom").exists())
        self.assert_exports_with_the_patient("first")
        self.screenshot("dicom-browser-4d-ct")
        self.assert_panel_is_tidy()

        self.reopen_scene()
        source._remembered.clear()  # as in another session, which has only the database
        assert_valid(self.assert_exports_with_the_patient("reopened") / "dicom")

    def test_dicom_4d_ct_of_a_scanner_from_the_browser(self):
        self.browse(folder := data("popi-4dct/dicom"))
        self.assertIn("gates as volumes", self.ui.status.text)
        for volume in host.nodes_of("vtkMRMLScalarVolumeNode"):
            self.tick(self.ui.gate_volumes, volume)
        self.ui.spacing.value = 8
        self.run_job(self.ui.apply)
        self.screenshot("dicom-browser-real-4d-ct")
        self.assertEqual(self.panel.results.figures.exhale_gate, 6)  # the series of 60%
        self.assert_exports_with_the_patient("out", pydicom.dcmread(next((folder / "00").iterdir())))


class StructuresForCBCT(PanelTest):
    module = "CBCTSorting"

    def test_dicom_structure_as_a_cbct_target_and_the_volumes_as_dicom(self):
        self.run_job(self.ui.sample)
        drawn = {"Iso": ("ISOCENTER", [[[10, 20, 30]]]), "Clip": ("MARKER", [[[72, 25, 40]]])}
        path = dicom_files.save(dicom_files.structure_set(drawn), self.folder / "RS")
        open_structure(self, path, "Clip")
        np.testing.assert_allclose(markups.world_points(self.ui.targets.currentNode()), [[62, 5, 10]])
        self.ui.spacing.value = 6
        self.ui.bins.value = 4
        self.run_job(self.ui.apply)
        self.ui.export_dicom.checked = True
        self.addCleanup(setattr, self.ui.export_dicom, "checked", False)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.screenshot("dicom-cbct")
        self.assert_panel_is_tidy()
        self.assertEqual(pydicom.dcmread(out / "dicom" / "bin-03" / "0001.dcm").Modality, "CT")
