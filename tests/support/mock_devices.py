"""Devices made for tests. tests/plugins/mock/mock.h lists their settings."""

import json

from support import BUILD

MOCK = BUILD / "tests" / "plugins" / "libtenon-mock.so"
DECOY = BUILD / "tests" / "plugins" / "libtenon-decoy.so"


class MockDevices:
    """Mock0, Mock1... with one string of settings each, and Decoy0, Decoy1... likewise.

    devices = MockDevices(tmp_path, "memory=1M", "decline=ROPE")
    tenon("run", ..., *devices.flags, env=devices.env)
    assert devices.total("Mock1", "runs") > 0
    """

    def __init__(self, folder, *mocks, decoys=(), copy=True):
        self.report = folder / "mock-report.jsonl"
        self.report.unlink(missing_ok=True)
        self.flags = (["--plugin", MOCK] if mocks else []) + (["--plugin", DECOY] if decoys else [])
        self.env = {
            "TENON_MOCK": ";".join(mocks) if mocks else None,
            "TENON_DECOY": ";".join(decoys) if decoys else None,
            "TENON_MOCK_COPY": int(copy),
            "TENON_MOCK_REPORT": self.report,
            # What is remembered about a device must not outlive its settings.
            "XDG_CACHE_HOME": folder / "cache",
        }

    def sessions(self, device=None):
        """The report of each session that did more than plan, in the order of closing. Fails on any breach."""
        lines = self.report.read_text().splitlines() if self.report.exists() else []
        sessions = [json.loads(line) for line in lines]
        assert [breach for session in sessions for breach in session["breaches"]] == []
        return [session for session in sessions if device in (None, session["device"])]

    def total(self, device, key):
        return sum(session[key] for session in self.sessions(device))
