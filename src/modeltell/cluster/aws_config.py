"""The S3 endpoint in the AWS shared configuration files, which PyArrow does not read."""

import configparser
import os
import re
from pathlib import Path

from modeltell.errors import ModeltellError

ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")  # PyArrow reads these itself.
DEFAULT_PROFILE_NAME = "default"
NESTED_ENDPOINT_PATTERN = re.compile(r"^\s*endpoint_url\s*=\s*(\S+)", re.MULTILINE)

Sections = dict[str, dict[str, str]]


def read_profile_endpoint_url() -> str | None:
    """Return the S3 endpoint of the selected AWS profile, unless the environment overrides it.

    As in the AWS SDKs, an S3 endpoint in the profile's `services` section takes precedence over
    its `endpoint_url`. So does one in the profile's own `s3` setting.

    Raises:
        ModeltellError: If a file is malformed, or lacks the selected profile or its `services`
            section. Requests that are meant for a private store would otherwise go to AWS.
    """
    if any(map(os.environ.get, ENDPOINT_VARIABLES)):
        return None
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    name = name or DEFAULT_PROFILE_NAME
    config = _read_sections("AWS_CONFIG_FILE", "~/.aws/config")
    credentials = _read_sections("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
    sections = [config.get(name), config.get(f"profile {name}"), credentials.get(name)]
    if name != DEFAULT_PROFILE_NAME and all(section is None for section in sections):
        raise ModeltellError(f"no AWS profile '{name}'", hint="correct or unset AWS_PROFILE")
    profile = {key: value for section in sections for key, value in (section or {}).items()}

    ignore_setting = os.environ.get(
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", profile.get("ignore_configured_endpoint_urls", "")
    )
    if ignore_setting.lower() == "true":
        return None
    services = config.get(f"services {profile['services']}") if "services" in profile else {}
    if services is None:
        raise ModeltellError(f"AWS profile '{name}': no section [services {profile['services']}]")
    for section in (services, profile):
        if match := NESTED_ENDPOINT_PATTERN.search(section.get("s3", "")):
            return match[1]
    return profile.get("endpoint_url") or None


def _read_sections(path_variable: str, default_path: str) -> Sections:
    """Parse the INI file that an environment variable names. A missing file has no sections."""
    path = Path(os.environ.get(path_variable) or default_path).expanduser()
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        # The parser's message quotes the line, which may hold a secret key.
        raise ModeltellError(f"{path}: not a valid AWS configuration file") from error
    return {" ".join(name.replace('"', "").split()): dict(parser[name]) for name in parser}
