"""Parsing and validation of vote logs."""

import polars as pl
import pytest

from modeltell.errors import ModeltellError
from modeltell.studies.arena.ratings.vote_log import read_votes
from tests.helpers.vote_logs import write_vote_csv

# In every layout, x has two wins, one loss and two ties against y.
CSV_BY_LAYOUT = {
    "labels": "model_a,model_b,winner\nx,y,model_a\ny,x,model_b\nx,y,model_b\nx,y,tie\n"
    "x,y,tie (bothbad)",
    "sides": "model_x,winner,left,right\n1,left,x,y\n2,right,y,x\n1,right,x,y\n1,tie,x,y\n"
    "1,both_bad,x,y",
    "unnormalized": "Model A;Model B;Winner\n x ;y;Model A\ny;x;B\nx;y;b\nx;y;Draw\nx;y;Both bad",
    "names": "model_a,model_b,winner\nx,y,x\ny,x,x\nx,y,y\nx,y,tie\ny,x,tie",
    "one-hot": "model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,1,0,0\n"
    "y,x,false,True,false\nx,y,0,1.0,0\nx,y,0,0,1\nx,y,,,1",
    "counts": "model_a,model_b,wins_a,wins_b,ties,both_bad\nx,y,2e+00,1.0,1,1\nx,z,0,0,0,0",
    "qualified-ties": "model_a,model_b,winner\nx,y,a\nx,y,a\nx,y,b\nx,y,tie (inconsistent)\n"
    "x,y,Tie (both refused)",
    "count-column": "model_a,model_b,winner,count\nx,y,a,2\nx,y,b,1\nx,y,tie,2",
}


@pytest.mark.parametrize("text", CSV_BY_LAYOUT.values(), ids=CSV_BY_LAYOUT)
def test_read_votes_gives_same_win_matrix_for_every_layout(tmp_path, text):
    log = read_votes(write_vote_csv(tmp_path, text))

    assert log.models == ("x", "y")
    assert log.total_vote_count == 5
    assert log.compute_win_matrix().tolist() == [[0, 3], [2, 0]]


def test_read_votes_normalizes_whitespace_in_winner_and_loser_columns(tmp_path):
    log = read_votes(write_vote_csv(tmp_path, "winner,loser\nx 1,y\nx\xa01,y\ny,x  1"))

    assert log.compute_win_matrix().tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "model_a,model_b,winner\nx,y,a\nx,z,\nx,y,NA",
        "model_a,model_b,winner\nx,y,x\nx,z, \nx,y,NaN",
        "model_a,model_b,winner,count\nx,y,a,1\nx,,,2",
        "winner,loser\nx,y\n,z\n,y",
        "model_a,model_b,winner_model_a,winner_model_b\nx,y,1,0\nx,z,,\nx,y,,",
    ],
)
def test_read_votes_excludes_rows_without_an_outcome(tmp_path, text):
    log = read_votes(write_vote_csv(tmp_path, text))

    assert log.compute_win_matrix().tolist() == [[0, 1], [0, 0]]
    assert log.excluded_vote_counts == {"without an outcome": 2}


def test_read_votes_excludes_votes_that_are_not_blind():
    votes = pl.DataFrame(
        {
            "model_a": ["x", "x", "y", "z"],
            "model_b": ["y", "y", "x", "x"],
            "winner": ["model_a"] * 4,
            "anony": [True, None, False, False],
        }
    )

    log = read_votes(votes)
    renamed_log = read_votes(votes.rename({"anony": "hidden"}), {"blind": "hidden"})

    assert log.compute_win_matrix().tolist() == [[0, 2], [0, 0]]
    assert log.excluded_vote_counts == renamed_log.excluded_vote_counts == {"not blind": 2}
    assert read_votes(votes, {"blind": ""}).total_vote_count == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model_a,model_b,winner\nx,y,tie\nx,y,skip", r"votes.csv: \w+ 3: winner 'skip' is not"),
        ("model_a,model_b,winner\nx,y,", r"no votes .* \(excluded: 1 without an outcome\)"),
        ("model_a,model_b,winner,anony\nx,y,a,0", r"1 not blind\); .* columns={'blind': ''}"),
        ("model_a,model_b,winner,anony\nx,y,a,maybe", "2: anony 'maybe' is not a Boolean"),
        ("model_a,model_b,winner\nX,y,a\ny,x,a", "votes.csv: the model names 'X' and 'x' differ"),
        ("model_a,model_b,winner\nx,y,x\nx,y,z", "3: winner 'z'"),
        ("model_a,model_b,winner\nx,,a", "2: model_b .* is not a model's name"),
        ("model_a,model_b,winner\nb,a,a", "could be a side or a model"),
        ("model_a,model_b,winner_model_a,winner_model_b\nx,y,1,1", "mark exactly one"),
        ("model_a,model_b,winner_model_a,winner_model_b\nx,y,0,0", "mark exactly one"),
        ("model_a,model_b,wins_a,wins_b\nx,y,-1,2", "wins_a '-1' is not a number of votes"),
        ("model_a,model_b,wins_a,wins_b\nx,y,1.000,2", "use plain digits"),
        ("model_a,model_b,wins_a,wins_b\nx,y,,2", r"wins_a \(empty\) is not a number"),
        ("model_a,model_b,wins_a,wins_b,wins_tie\nx,y,1,2,3", "wins_tie"),
        ("model_a,model_b,verdict\nx,y,a", "no column for the outcome"),
        ("one,two,winner\nx,y,a", "no columns for the two models"),
        ("model_a,model_b,winner\nx,x,a", "no votes between two different models"),
        ("model_a,model_b,winner", "no votes"),
    ],
)
def test_read_votes_rejects_invalid_log(tmp_path, text, message):
    with pytest.raises(ModeltellError, match=message):
        read_votes(write_vote_csv(tmp_path, text))
