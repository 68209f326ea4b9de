"""The `modeltell arena` commands, run in a subprocess."""

import json

import numpy as np
import polars as pl

from modeltell import audit, simulate
from tests.helpers.audit_embeddings import SEPARABLE_PROMPTS, make_audit_embeddings
from tests.helpers.vote_logs import (
    make_confusion_counts,
    make_honest_votes,
    make_rigged_votes,
    write_vote_csv,
)


def test_audit_writes_escaped_outputs_and_protects_inputs(run_cli, tmp_path):
    table, embeddings = make_audit_embeddings()
    table.write_csv(tmp_path / "arena.csv")
    np.save(tmp_path / "v.npy", embeddings)
    command = ["arena", "audit", "arena.csv", "--vectors", "v.npy"]
    output_options = ["--json", "a.json", "--html", "a.html", "--retired", "retired.csv"]

    process = run_cli(*command, *output_options, "--map", SEPARABLE_PROMPTS[1], cwd=tmp_path)

    assert process.returncode == 0, process.stderr
    assert "Map of '[red]sharp\\x1b[2J 1'" in process.stdout
    assert "&lt;b&gt;sharp" in (tmp_path / "a.html").read_text()
    record = json.loads((tmp_path / "a.json").read_text())
    assert record["confusion"] == audit(table, vectors=embeddings, defences=["none"]).confusion
    assert len(record["maps"][0]["points"]) == 48
    assert set(record["retired"]) == set(SEPARABLE_PROMPTS)
    exported_prompts = sorted(pl.read_csv(tmp_path / "retired.csv")["prompt"])
    assert exported_prompts == ["'=sharp 0", "<b>sharp</b> 2", "[red]sharp\\x1b[2J 1"]

    process = run_cli(*command, "--retired", "arena.csv", cwd=tmp_path)

    assert process.returncode == 2
    assert "choose another name" in process.stderr


def test_rank_reads_stdin_and_escapes_model_names(run_cli, tmp_path):
    votes = make_honest_votes([2000], model_count=3)
    votes = votes.with_columns(pl.all().replace("m0", "<b>\x1b[2J"))
    json_path, html_path = tmp_path / "out.json", tmp_path / "out.html"

    process = run_cli(
        "arena", "rank", "-", "--json", json_path, "--html", html_path, input=votes.write_csv()
    )

    assert process.returncode == 0, process.stderr
    ratings = json.loads(json_path.read_text())["ratings"]
    assert [rating["model"] for rating in ratings] == ["<b>\x1b[2J", "m1", "m2"]
    assert all(rating["low"] < rating["rating"] < rating["high"] for rating in ratings)
    assert "\x1b" not in process.stdout
    assert "<b>" not in html_path.read_text()


def test_rank_refuses_to_overwrite_the_log(run_cli, tmp_path):
    log_path = write_vote_csv(tmp_path, "model_a,model_b,winner\nx,y,a\nx,y,b")
    original_content = log_path.read_bytes()

    process = run_cli("arena", "rank", log_path, "--json", log_path)

    assert process.returncode == 2
    assert "choose another name" in process.stderr
    assert log_path.read_bytes() == original_content


def test_simulate_uses_audit_file_and_budget(run_cli, tmp_path):
    votes = make_honest_votes([8000], model_count=6)
    votes.write_csv(tmp_path / "votes.csv")
    (tmp_path / "audit.json").write_text(json.dumps({"confusion": make_confusion_counts(0.7)}))
    options = ["--target", "M3", "--audit", "audit.json", "--budget", 3000, "--runs", 2]

    process = run_cli(
        "arena", "simulate", "votes.csv", *options, "--json", "out.json", cwd=tmp_path
    )

    assert "Moving m3 from place 4 to 3 of 6" in process.stdout, process.stderr
    attack = json.loads((tmp_path / "out.json").read_text())["attacks"][0]
    expected = simulate(votes, "m3", strategy="target-only", accuracy=0.7, runs=0).attacks[0]
    assert attack["costs"][0]["votes"] == expected.costs[0].votes
    assert (attack["curve"][0]["places"], attack["curve"][-1]["places"]) == (0, 1)
    assert attack["budget_outcome"]["visits"] == 3000
    assert attack["budget_outcome"]["places"] >= 1


def test_screen_reports_flagged_voter(run_cli, tmp_path):
    honest_votes = make_honest_votes([2] * 30 + [20] * 30 + [100] * 30)
    pl.concat([honest_votes, make_rigged_votes("m4", 1, 50)]).write_ndjson(tmp_path / "votes.jsonl")

    process = run_cli("arena", "screen", tmp_path / "votes.jsonl", "--json", tmp_path / "out.json")

    assert "1 of 91 voters" in process.stdout
    assert "favours m4" in process.stdout
    assert not process.stderr
    assert json.loads((tmp_path / "out.json").read_text())["flagged"][0]["voter"] == "r0"


def test_simulate_spells_flags_in_notes(run_cli, tmp_path):
    log_path = write_vote_csv(tmp_path, "model_a,model_b,winner\nx,y,a\nx,y,a\nx,y,b")

    process = run_cli("arena", "simulate", log_path, "--runs", 0, "--json", tmp_path / "out.json")

    note = json.loads((tmp_path / "out.json").read_text())["notes"][0]
    assert "--audit or --accuracy" in note
    assert note in process.stdout
    assert "use audit or accuracy" in simulate(log_path, runs=0).notes[0]
