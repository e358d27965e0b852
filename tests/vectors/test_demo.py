from support import PROGRAM


def test_the_demo_catches_its_three_changes_and_can_run_again(bench):
    for _ in range(2):
        shown = bench.run(PROGRAM, "demo", program=PROGRAM.parent / "examples/demo").stdout
        assert "is intact. 200 rows" in shown and "FAILED with 3 findings" in shown
