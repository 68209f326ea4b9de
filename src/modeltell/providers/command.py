"""The provider for `command:` models, which runs the user's program without a shell."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.providers.base import CallError, Provider, ProviderRequest, Reply
from modeltell.providers.command_template import (
    COMMAND_PLACEHOLDER_PATTERN,
    IMAGE_PLACEHOLDERS,
    split_command,
)
from modeltell.providers.image_encoding import encode_png
from modeltell.providers.model_spec import ModelSpec
from modeltell.providers.secrets import redact_secrets

BATCH_FILE_EXTENSIONS = (".bat", ".cmd")


class CommandProvider(Provider):
    """Runs one subprocess per call.

    The program receives the prompt on standard input and the settings as JSON in
    `MODELTELL_SETTINGS`. Its reply is the file `{output}` if the command has that placeholder,
    and otherwise its standard output.
    """

    def __init__(self, model: ModelSpec) -> None:
        super().__init__(model)
        program, *arguments = split_command(model.name)
        # On Windows, `subprocess` would not find a program whose extension is not ".exe".
        program_path = shutil.which(program)
        if program_path is None:
            raise ModeltellError(
                f"no program '{program}'", hint="give the path of an executable file"
            )
        if program_path.lower().endswith(BATCH_FILE_EXTENSIONS) and "{prompt}" in model.name:
            raise ModeltellError(
                f"{program} is a batch file, which could run a {{prompt}} argument as code",
                hint="read the prompt from standard input",
            )
        self.argument_templates = [program_path, *arguments]

    def _execute_request(self, request: ProviderRequest) -> Reply:
        self._check_option_injection(request.prompt)
        with TemporaryDirectory(prefix="modeltell-") as directory:
            filename = "output.png" if request.output_kind == "image" else "output.txt"
            output_path = Path(directory, filename)
            content = self._run_program(self._prepare_arguments(request, output_path), request)
            if "{output}" in self.model.name:
                content = output_path.read_bytes() if output_path.exists() else b""
        is_seeded = "{seed}" in self.model.name
        if request.output_kind == "image":
            return Reply(image=content, is_seeded=is_seeded)
        try:
            text = content.decode()
        except UnicodeDecodeError as error:
            raise CallError(
                "the program's reply is not UTF-8", hint=("for images, set ", Parameter("job"))
            ) from error
        return Reply(text=text.replace("\r\n", "\n").removesuffix("\n"), is_seeded=is_seeded)

    def _check_option_injection(self, prompt: str) -> None:
        """Raise `CallError` if the program would parse `prompt` as an option."""
        templates = self.argument_templates
        if (
            prompt.startswith("-")
            and "{prompt}" in templates
            and "--" not in templates[: templates.index("{prompt}")]
        ):
            raise CallError(
                "the prompt starts with '-' and would be read as an option",
                hint="write -- {prompt} or --option={prompt} in the command",
            )

    def _prepare_arguments(self, request: ProviderRequest, output_path: Path) -> list[str]:
        """Write the input images next to `output_path`, and fill in the placeholders."""
        values = {
            "prompt": request.prompt,
            "seed": str(request.seed or 0),
            "output": str(output_path),
        }
        for placeholder, image in zip(IMAGE_PLACEHOLDERS, request.images, strict=False):
            image_path = output_path.with_name(f"{placeholder}.png")
            image_path.write_bytes(encode_png(image))
            values[placeholder] = str(image_path)
        return [
            COMMAND_PLACEHOLDER_PATTERN.sub(lambda match: values[match[1]], template)
            for template in self.argument_templates
        ]

    def _run_program(self, arguments: list[str], request: ProviderRequest) -> bytes:
        """Run the program and return its standard output."""
        try:
            process = subprocess.run(
                arguments,
                input=request.prompt.encode(),
                capture_output=True,
                timeout=self.model.timeout,
                env={
                    "PYTHONIOENCODING": "utf-8",  # On Windows, pipes default to the ANSI code page.
                    **os.environ,
                    "MODELTELL_SETTINGS": json.dumps(dict(request.settings)),
                },
            )
        except subprocess.TimeoutExpired as error:
            raise CallError(
                f"no reply within the timeout of {self.model.timeout:g} s",
                hint="raise timeout in the models file",
            ) from error
        if process.returncode:
            # Redaction comes first, because a secret can span several lines.
            stderr = redact_secrets(process.stderr.decode(errors="replace"))
            last_line = stderr.strip().rpartition("\n")[2]
            raise CallError(f"the program exited with status {process.returncode}: {last_line}")
        return process.stdout
