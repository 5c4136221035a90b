from runtime.engine.conftest import recomputer, start, tiny

__all__ = ["recomputer", "start", "tiny"]
