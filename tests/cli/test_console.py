"""Messages on standard error."""

from modeltell.cli.console import print_skipped_samples


def test_many_skipped_samples_are_summarized_in_one_line(capsys):
    reasons_by_id = {name: f"error {name}" for name in "abcd"}
    reasons_by_id |= {str(index): "blank" for index in range(955)}

    print_skipped_samples(reasons_by_id)

    assert capsys.readouterr().err == (
        "left out 955 samples (0, 1, 2, 3, 4, ...): blank; 1 sample (a): error a; "
        "1 sample (b): error b; 2 more for other reasons\n"
    )
