"""A `curl` command for each route of the API, which the API page shows and the tests run."""

# The arguments after the URL, by method and path. A route that needs none is absent.
CURL_ARGUMENTS_BY_ROUTE = {
    ("post", "/api/scan"): ["-F files=@essay.txt -F files=@photo.png"],
    ("post", "/api/identify"): [
        """--json '{"texts": ["First text", "Second text"]}'""",
        "-F files=@essay.txt -F files=@answers.csv",
    ],
    ("post", "/api/verify"): [
        "-F claim=model-a -F files=@answers.csv",
        "-F claim=model-a -F files=@answers.csv -F references=@references.csv",
    ],
    ("post", "/api/mixture"): ["-F files=@answers.csv"],
    ("get", "/api/attributor.tell"): ["-o models.tell"],
    ("post", "/api/fit/preview"): ["-F files=@references.csv"],
    ("post", "/api/fit"): [
        "-F files=@references.csv -F name=models",
        "-F 'files=@a.csv;filename=model-a/a.csv' -F 'files=@b.csv;filename=model-b/b.csv'",
    ],
    ("delete", "/api/fit"): ["-X DELETE"],
}


def list_curl_commands(base_url: str, method: str, path: str) -> list[str]:
    """Return the example commands for a route. `method` is in lower case, as in OpenAPI."""
    argument_strings = CURL_ARGUMENTS_BY_ROUTE.get((method, path), [""])
    return [f"curl {base_url}{path} {arguments}".rstrip() for arguments in argument_strings]
