"""The preview of uploaded references, which the Build and Verify forms embed."""

from fastapi import Request, Response

from modeltell.attribution.fitting import DEFAULT_PROTECTED_SOURCES
from modeltell.web.saved_attributors import MAX_NAME_LENGTH, suggest_attributor_name
from modeltell.web.templating import render_page
from modeltell.web.uploads.references import read_uploaded_references
from modeltell.web.uploads.upload import Upload


def render_reference_preview(request: Request, upload: Upload, is_for_claim: bool) -> Response:
    """Return an HTML fragment that shows how `upload` is read, with controls that change that.

    References for a claim need no labels, and the attributor that is fitted on them has no name.
    """
    references = read_uploaded_references(upload)
    try:
        return render_page(
            request,
            "reference_preview",
            references=references,
            is_for_claim=is_for_claim,
            suggested_name=references.corpus and suggest_attributor_name(references.corpus),
            max_name_length=MAX_NAME_LENGTH,
            protected_names=DEFAULT_PROTECTED_SOURCES,
        )
    finally:
        upload.delete_files()
