import socket
import subprocess
import time
import unittest

import numpy as np
import slicer

from desktop import COMMAND, PanelTest, click_in, idle, shown_in
from OrganMotionLib.scene import markups, sequences
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.scene.recordings import add_recording

HAS_IGTL = slicer.mrmlScene.IsNodeClassRegistered("vtkMRMLIGTLConnectorNode")


class RespiratoryLiveTab(PanelTest):
    module, tab = "RespiratoryGating", 1

    def until(self, condition, limit=40):
        deadline = time.monotonic() + limit
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.ui.now.text)
            idle(0.02)

    def gate(self):
        return slicer.util.getNode("Gate").GetText()

    def start_and_confirm(self):
        self.click(self.ui.apply)
        idle(0.5)
        self.until(lambda: self.ui.confirm.enabled)
        seen = set()
        for _ in range(40):
            idle(0.1)
            seen.add(self.gate())
        self.assertEqual(seen, {"CLOSED"})
        self.click(self.ui.confirm, wait=False)
        self.until(lambda: self.gate() == "OPEN", 10)

    def test_sample_opens_the_gate_and_a_stall_closes_it(self):
        self.assertEqual(self.ui.not_installed.visible, not HAS_IGTL)
        self.run_job(self.ui.sample_loop)
        self.start_and_confirm()
        idle(9)
        self.until(lambda: self.gate() == "OPEN", 10)
        self.screenshot("live")
        self.assert_panel_is_tidy()
        self.until(lambda: self.gate() == "OPEN", 10)
        slicer.util.getNode("Phantom loop browser").SetPlaybackActive(False)
        idle(0.5)
        self.assertEqual((self.gate(), self.ui.lamp.text), ("CLOSED", "CLOSED"))
        slicer.mrmlScene.Clear()
        self.assertIsNone(self.panel.session)

    def test_a_clicked_target_gates_on_its_boundary_and_the_log_is_exported(self):
        self.run_job(self.ui.sample_loop)
        self.ui.boundary.value = 4
        self.click(self.ui.apply)
        self.until(lambda: "needs a target" in self.ui.now.text, 60)
        self.click(self.ui.place_targets, wait=False)
        click_in("Red", phantom.LIVER_CENTRE)
        self.until(lambda: self.gate() == "OPEN", 15)
        idle(9)
        self.until(lambda: self.gate() == "OPEN", 15)
        self.screenshot("live-boundary")
        self.assert_panel_is_tidy()
        self.assertIn("breaths a minute", self.ui.now.text)
        sent = slicer.util.arrayFromTransformMatrix(slicer.util.getNode("Target"))[:3, 3]
        self.assertLess(np.linalg.norm(sent - phantom.LIVER_CENTRE), 16)
        ring = markups.world_points(slicer.util.getNode("Live boundary"))
        np.testing.assert_allclose(np.linalg.norm(ring - ring.mean(0), axis=1), 4, atol=0.05)
        self.click(self.ui.apply)
        (out := self.folder / "out").mkdir()
        self.run_job(self.ui.export_results, choosing=out)
        self.assertIn("r,a,s,confidence", (out / "log.csv").read_text().partition("\n")[0])

    def test_a_tracked_sweep_builds_a_volume(self):
        frames = add_recording(phantom.sweep(330).recording, "Sweep")
        self.ui.volume.setCurrentNode(sequences.proxy_of(frames))
        self.ui.build_volume.click()
        sequences.browser_of(frames).SetPlaybackActive(True)
        self.start_and_confirm()
        self.until(lambda: shown_in("Green") is not None, 15)
        self.click(self.ui.apply)
        self.assertEqual(self.gate(), "CLOSED")
        self.assertGreater(np.count_nonzero(slicer.util.arrayFromVolume(shown_in("Green"))), 10_000)

    @unittest.skipUnless(HAS_IGTL and COMMAND.exists(), "needs OpenIGTLinkIF, and `make demo` for the command line")
    def test_round_trip_through_openigtlinkif(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        arguments = [COMMAND, "replay", "--port", str(port), "--duration", "90"]
        environment = slicer.util.startupEnvironment()
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                self.assertIn("Serving", server.stdout.readline())
                self.ui.host.text, self.ui.port.value = "127.0.0.1", port
                self.click(self.ui.connect_client)
                self.until(lambda: self.ui.apply.enabled, 10)
                self.start_and_confirm()
                self.assertTrue(self.ui.volume.currentNode().GetAttribute("OpenIGTLink.Timestamp"))
                self.assertEqual(self.ui.connection.text, "Connected")
                self.screenshot("live-openigtlink")
                self.click(self.ui.apply)
                idle(0.3)
                self.ui.connector.currentNode().Stop()
            finally:
                server.terminate()
            told = server.stdout.read().splitlines()
        self.assertEqual(told[:2], ["Gate CLOSED", "Gate OPEN"])
        self.assertEqual(told[-1], "Gate CLOSED")
