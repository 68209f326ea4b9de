"""Writers for input files, and a reader for JSON Lines output."""

import json


def encode_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_jsonl_rows(directory, file_name="corpus.jsonl"):
    return [json.loads(line) for line in (directory / file_name).read_bytes().splitlines()]


def write_file(directory, name, content):
    """Write bytes, a string as UTF-8, or a list of records as JSON Lines, and return the path."""
    if isinstance(content, list):
        content = encode_jsonl(content)
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_file_tree(directory, content_by_path):
    """Write files at paths relative to `directory`, and return the directory."""
    for relative_path, content in content_by_path.items():
        write_file(directory, relative_path, content)
    return directory


def write_prompts(directory, prompts):
    """Write `prompts.txt` and return its path. An integer gives that many numbered prompts."""
    if isinstance(prompts, int):
        prompts = [f"prompt {index}" for index in range(prompts)]
    return write_file(directory, "prompts.txt", "\n".join(prompts))
