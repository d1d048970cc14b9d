"""What `fuzz run` says about the causes that it hit."""

from support import fuzz_here

FLAGS = ("--cases", 24, "--seed", 1, "--jobs", 1, "--no-steer", "--no-compare", "--ops", "tanh,exp,cos")


def test_wrong_results_come_first_with_their_programs_and_refusals_are_a_count(tmp_path, fake_backend):
    command = ("run", "--backend", "fake:wrong=tanh,raises=exp,lacks=cos", *FLAGS)
    said = fuzz_here(*command, cwd=tmp_path, status=0).stdout
    parts = ["Silently wrong:", "`tanh` gives wrong values", "= tanh(", "corpus/fake-value-tanh", "Crashes and errors:"]
    closing = ["2 new causes (1 silently wrong).", "refused as unsupported", "`fuzz replay corpus/fake-value-tanh"]
    places = [said.index(part) for part in [*parts, "`exp` fails", "= exp(", *closing]]
    assert places == sorted(places)
    assert "cos" not in said.partition("\n")[2].replace("lacks=cos", "")

    again = fuzz_here(*command, cwd=tmp_path, status=0).stdout
    assert "known before this run:" in again and "= tanh(" in again
    assert "No new causes" in again and "`exp`" not in again
