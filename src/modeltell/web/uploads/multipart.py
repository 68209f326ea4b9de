"""Streams a multipart/form-data request into a private temporary directory.

Starlette's form parser holds each file of up to 1 MB in memory, which is too much for an upload
of many images.
"""

from io import BytesIO
from typing import IO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from modeltell.errors import ModeltellError
from modeltell.web.security import MAX_IN_MEMORY_BYTES, is_multipart_request
from modeltell.web.uploads.upload import Upload

MAX_PART_COUNT = 100_000
MAX_SHOWN_FIELD_NAME_LENGTH = 50  # Error messages truncate longer names.


async def receive_upload(request: Request) -> Upload:
    """Read the body of `request`. If that fails, the files received so far are deleted.

    Raises:
        HTTPException: If the body is not multipart/form-data (415), or exceeds a limit (413).
        ModeltellError: If the body is malformed or truncated, or a file cannot be stored.
    """
    _, content_type_options = parse_options_header(request.headers.get("content-type"))
    boundary = content_type_options.get(b"boundary")
    if not is_multipart_request(request) or not boundary:
        raise HTTPException(415, "send the files as multipart/form-data")
    upload = Upload()
    receiver = _MultipartReceiver(upload)
    try:
        parser = receiver.create_parser(boundary)
        async for chunk in request.stream():
            parser.write(chunk)
        if not receiver.is_complete:
            raise ModeltellError("the upload was truncated", hint="send it again")
    except BaseException as error:
        receiver.part_stream.close()
        upload.delete_files()
        if isinstance(error, FormParserError):
            raise ModeltellError(f"not readable as multipart/form-data: {error}") from error
        raise
    return upload


class _MultipartReceiver:
    """The callbacks of `MultipartParser`, which store each part in an `Upload`.

    Attributes:
        part_stream: Receives the current part: a file, or a `BytesIO` for a form field.
        is_complete: Whether the closing boundary has been parsed.
    """

    def __init__(self, upload: Upload) -> None:
        self.upload = upload
        self.part_stream: IO[bytes] = BytesIO()
        self.is_complete = False
        self._header = b""
        self._disposition_options: dict[bytes, bytes] = {}
        self._part_count = 0
        self._field_bytes = 0

    def create_parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._append_header_data,
                "on_header_value": self._append_header_data,
                "on_header_end": self._parse_header,
                "on_headers_finished": self._open_part,
                "on_part_data": self._write_part_data,
                "on_part_end": self._close_part,
                "on_end": self._mark_complete,
            },
        )

    def _append_header_data(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _parse_header(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            _, self._disposition_options = parse_options_header(self._header)
        self._header = b""

    def _open_part(self) -> None:
        self._part_count += 1
        if self._part_count > MAX_PART_COUNT:
            raise HTTPException(413, f"more than {MAX_PART_COUNT:,} files; send fewer at a time")
        if file_name := self._disposition_options.get(b"filename"):
            is_reference = self._disposition_options.get(b"name") == b"references"
            upload = self.upload.get_or_create_references() if is_reference else self.upload
            self.part_stream = upload.create_file(file_name.decode(errors="replace"))
        else:
            self.part_stream = BytesIO()

    def _write_part_data(self, data: bytes, start: int, end: int) -> None:
        if isinstance(self.part_stream, BytesIO):
            self._field_bytes += end - start
            if self._field_bytes > MAX_IN_MEMORY_BYTES:
                raise HTTPException(413, "too much text in form fields; upload it as files")
        self.part_stream.write(data[start:end])

    def _close_part(self) -> None:
        if isinstance(self.part_stream, BytesIO):
            field_name = self._disposition_options.get(b"name", b"").decode(errors="replace")
            try:
                value = self.part_stream.getvalue().decode()
            except UnicodeDecodeError as error:
                raise ModeltellError(
                    f"the field '{field_name[:MAX_SHOWN_FIELD_NAME_LENGTH]}' is not UTF-8 text"
                ) from error
            self.upload.fields.setdefault(field_name, []).append(value)
        self.part_stream.close()
        self._disposition_options = {}

    def _mark_complete(self) -> None:
        self.is_complete = True
