"""benchmarks/serving.py, with a second Tenon for its peer. No test here looks at a measured speed."""

import sys

from support import ROOT, TENON, run


def test_both_servers_get_the_same_work_and_one_that_does_less_ends_the_benchmark(model, tmp_path):
    peer = tmp_path / "peer"
    peer.write_text(f'#!/bin/sh\necho "$@" > "$0.flags"\nexec "{TENON}" serve "$@"\n')
    peer.chmod(0o755)
    call = [sys.executable, "-B", ROOT / "benchmarks" / "serving.py", TENON, peer, "-m", model]
    call += ["-t", 1, "-np", 2, "-p", 8, "-n", 4, "--rounds", 1]
    name, clients, ours, theirs, ratio, _ = map(str.strip, run(*call).stdout.splitlines()[-1].split("|")[1:-1])
    assert (name, clients) == (model.name, "2")
    # The speeds are rounded to tenths, and their ratio to hundredths.
    ours, theirs, ratio = float(ours), float(theirs), float(ratio)
    assert (ratio - 0.006) * (theirs - 0.05) <= ours + 0.05 and (ratio + 0.006) * (theirs + 0.05) >= ours - 0.05
    assert "-np 2 -c 152 -t 1 -ngl 0 -tb 1" in (tmp_path / "peer.flags").read_text()
    assert "did not write 4 tokens" in run(*call, "--peer-flags=-n 3", status=1).stderr
