"""Detection of conflicts between an image's declared origin and the source that it matched."""

from collections.abc import Sequence

from modeltell.provenance.declaration import AI_CLAIMS, CLAIM_DESCRIPTIONS, Declaration
from modeltell.provenance.model_names import (
    are_names_compatible,
    contains_source_name,
    find_family_indices,
    tokenize_model_name,
)

# A source with one of these words in its name is assumed to consist of photographs.
CAMERA_WORDS = {"camera", "cameras", "photo", "photos", "photograph", "photographs"}


def describe_disagreement(
    declarations: Sequence[Declaration],
    matched_source: str,
    sources: Sequence[str],
    protected_sources: Sequence[str],
) -> str | None:
    """Return a sentence that describes a clear conflict with the match, or None if there is none.

    The conflicts are declared AI generation against a protected source, a declared camera against
    a model, and a declared model against a different one.

    Args:
        declarations: The declarations in the image's metadata.
        matched_source: The source that the image's pixels matched.
        sources: All enrolled sources.
        protected_sources: The enrolled sources that are human work.
    """
    ai_declarations = [declaration for declaration in declarations if declaration.says == "ai"]
    if matched_source in protected_sources:
        if not ai_declarations:
            return None
        return _format_conflict(ai_declarations[0], f"{matched_source}, which is human work")
    if declaration := _find_camera_conflict(declarations, matched_source):
        return _format_conflict(declaration, f"the model {matched_source}")
    model_sources = [source for source in sources if source not in protected_sources]
    if declaration := _find_generator_conflict(ai_declarations, matched_source, model_sources):
        return _format_conflict(declaration, matched_source)
    return None


def _find_camera_conflict(
    declarations: Sequence[Declaration], matched_source: str
) -> Declaration | None:
    """Return the first camera declaration, unless AI is declared or photographs were matched."""
    if any(declaration.says in AI_CLAIMS for declaration in declarations):
        return None
    if CAMERA_WORDS.intersection(tokenize_model_name(matched_source)):
        return None
    return next((declaration for declaration in declarations if declaration.says == "camera"), None)


def _find_generator_conflict(
    ai_declarations: Sequence[Declaration], matched_source: str, model_sources: Sequence[str]
) -> Declaration | None:
    """Return the first declaration that names another enrolled source or another model family.

    There is no conflict if any declared generator or tool is compatible with `matched_source`.
    """
    for declaration in ai_declarations:
        for name in (declaration.generator, declaration.tool):
            if name and are_names_compatible(name, matched_source):
                return None

    other_sources = [
        source for source in model_sources if not are_names_compatible(source, matched_source)
    ]
    matched_families = find_family_indices(matched_source)
    for declaration in ai_declarations:
        generator = declaration.generator or ""
        declared_families = find_family_indices(generator)
        if declared_families and matched_families and not declared_families & matched_families:
            return declaration
        if any(contains_source_name(generator, source) for source in other_sources):
            return declaration
    return None


def _format_conflict(declaration: Declaration, match_description: str) -> str:
    claim = CLAIM_DESCRIPTIONS[declaration.says]
    if name := declaration.generator or declaration.tool:
        claim += f" ({name})"
    location = declaration.where
    if declaration.validation == "invalid":
        location = f"invalid {location}"
    return (
        f"The file says in its {location} that it was {claim}, "
        f"but its pixels match {match_description}."
    )
