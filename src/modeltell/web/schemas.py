"""The request and response bodies of the JSON API.

The class names are the schema names of the OpenAPI specification, on which generated clients
depend. The docstrings and field descriptions are published there too.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_ERROR_RATE = 0.05
TOGETHER_DESCRIPTION = "Attribute all as one set from one source."
ENCODING_DESCRIPTION = "The text encoding of the files, such as cp1252 or utf-16."
COLUMNS_DESCRIPTION = "The roles of the tables' columns, each as ROLE=NAME, as in --column."


class Texts(BaseModel):
    """Texts to judge."""

    model_config = ConfigDict(extra="forbid")

    texts: list[str] = Field(description="Their ids are 1, 2, 3 and so on.")
    prompt: str | None = Field(None, description="The prompt of all the texts.")
    prompts: list[str | None] | None = Field(
        None, description="Alternatively, one prompt per text."
    )


class Files(BaseModel):
    """Files and texts to judge."""

    files: list[bytes] = Field([], description="Images, documents or tables. Ids are their names.")
    texts: list[str] = Field([], description="Texts. They precede the files.")
    prompt: str | None = Field(None, description="The prompt of all the samples.")
    columns: list[str] = Field([], description=COLUMNS_DESCRIPTION)
    encoding: str = Field("utf-8", description=ENCODING_DESCRIPTION)


class IdentifyTexts(Texts):
    """Texts to attribute."""

    together: bool = Field(False, description=TOGETHER_DESCRIPTION)


class IdentifyFiles(Files):
    """Files and texts to attribute."""

    together: bool = Field(False, description=TOGETHER_DESCRIPTION)


class Claim(Texts):
    """Texts, and the source that is claimed for them."""

    claim: str = Field(description="A source of the active attributor.")


class ClaimFiles(Files):
    """Files and texts, and the source that is claimed for them."""

    claim: str = Field(description="A source of the active attributor, or of the references.")
    references: list[bytes] = Field(
        [],
        description="A corpus to use in place of the active attributor, as for a fit. If it has no "
        "labels, all of it is from the claimed source.",
    )


class Examples(BaseModel):
    """The labeled references and the options of a fit."""

    files: list[bytes] = Field(description="Files named SOURCE/NAME, or tables with a source.")
    method: str = Field("default", description="As in fit --method.")
    error_rate: float = Field(
        DEFAULT_ERROR_RATE, description="The fraction of matches that may be wrong."
    )
    human: list[str] = Field([], description="Sources to protect, besides 'human' and 'real'.")
    name: str | None = Field(None, description="The name under which the attributor is saved.")
    columns: list[str] = Field([], description=COLUMNS_DESCRIPTION)
    layout: Literal["subdirectories", "one-source"] | None = Field(
        None,
        description="Whether each top-level directory contains sources or is one. By default, "
        "this is inferred.",
    )
    encoding: str = Field("utf-8", description=ENCODING_DESCRIPTION)


class Preview(BaseModel):
    """How a fit would read an upload."""

    kind: Literal["text", "image"]
    references: dict[str, int] = Field(description="The number of examples of each source.")
    columns: dict[str, dict[str, str]] = Field(
        description="For each table, the columns of the content, the source and the prompt."
    )
    unreadable: dict[str, str] = Field(description="Why an example cannot be read, by its id.")
    warnings: list[str] = Field(description="The files and rows that are skipped.")


class Region(BaseModel):
    """The region of an image that was attributed."""

    kind: Literal["face", "edit", "faint", "whole"] = Field(
        description='"faint" is a weak detection of an edit; "whole" means that none was found.'
    )
    box: list[float] = Field(description="Left, top, right and bottom, as fractions of the size.")
    map: list[list[float]] = Field([], description="The edit score of each cell, 0 to 1, by row.")
    closest: str | None = Field(None, description="An edit's closest source; not a match.")
    faces: int | None = Field(None, description="The number of faces; the largest is attributed.")


class Segment(BaseModel):
    """A passage of a partly model-written text."""

    start: int = Field(description="The offset of its first character in the text as read.")
    end: int = Field(description="The offset after its last character.")
    authorship: Literal["model", "human", "unsure"]
    source: str | None = Field(None, description="The source, where it is established.")
    family: str | None = Field(None, description="The family, where it is established.")


class Record(BaseModel):
    """The attribution of one sample, or of a set of samples from one source."""

    statement: str | None = Field(
        None,
        description="The most specific statement that holds, in words that may change. The records "
        "inside a report omit it.",
    )
    id: str = Field(description="The table's id, else the file's name, else the position.")
    verdict: Literal["match", "unsure", "unknown", "error"]
    source: str | None = Field(description="The most probable source; reliable only on a match.")
    candidates: list[str] = Field(description="The sources that remain possible.")
    probabilities: dict[str, float] | None = Field(description="One per source; they sum to 1.")
    reason: str | None = Field(None, description="Why the verdict is not a match.")
    reason_code: str | None = Field(None, description="A stable identifier of the reason.")
    family: str | None = Field(
        None, description="The group of related sources that is established, if any."
    )
    authorship: Literal["model", "human", "mixed", "unsure"] | None = Field(
        None, description="Who made it. Present where human work is enrolled."
    )
    false_positive_rate: float | None = Field(
        None, description='The largest fraction of human work that is called "model" or "mixed".'
    )
    segments: list[Segment] = Field([], description='The passages of a "mixed" text.')
    any_model: float | None = Field(
        None, description="The probability that a model, not a human, made it."
    )
    samples: int | None = Field(None, description="The number of distinct samples in a set.")
    declared: list[dict[str, str | None]] = Field(
        [], description="The origin that an image's metadata declares."
    )
    disagreement: str | None = Field(None, description="How that origin conflicts with the match.")
    region: Region | None = Field(
        None, description="The region attributed, if fitted with --region."
    )


class Verification(BaseModel):
    """The test of a claim, as `verify --format jsonl` writes it."""

    claim: str
    outcome: Literal["consistent", "refuted", "inconclusive"]
    reason: str = Field(description="What was found, or what was ruled out.")
    attribution: Record = Field(description="The set's record, which ignores the claim.")
    errors: list[Record] = Field(description="One record per unreadable sample.")
    false_refutation_rate: float = Field(description="The probability of refuting a true claim.")
    paired_test: dict[str, Any] | None = Field(
        description="The comparison with references that answer the same prompts."
    )
    routing_test: dict[str, Any] | None = Field(
        description="The test for a share from other enrolled sources."
    )
    required_sample_count: int | None = Field(
        description="The number of samples that would probably settle an inconclusive outcome."
    )
    protocol: dict[str, Any] = Field(description="Repeated replies and other signs besides style.")
    interim_tests: list[dict[str, Any]] = Field(description="Empty, because no model is called.")
    notes: list[str] = Field(description="Caveats.")


class Share(BaseModel):
    """A fraction of a batch, with the bounds of its 95% interval."""

    share: float
    low: float
    high: float


class SourceShare(Share):
    """The share of an enrolled source."""

    source: str


class Cluster(Share):
    """Similar samples that no enrolled source explains."""

    ids: list[str] = Field(description="The members, the most typical first.")
    nearest_source: str = Field(description="The enrolled source that they resemble most.")


class Mixture(BaseModel):
    """The estimated composition of a batch."""

    shares: list[SourceShare] = Field(description="One per enrolled source, the largest first.")
    unknown: Share = Field(description="The share of sources that are not enrolled.")
    clusters: list[Cluster] = Field(description="The clusters within that share.")
    sample_count: int = Field(description="The number of usable, distinct samples.")
    errors: list[Record] = Field(description="One record per unreadable sample.")
    notes: list[str] = Field(description="Caveats.")


class Description(BaseModel):
    """A summary of the active attributor."""

    name: str
    kind: Literal["text", "image"]
    method: str
    references: dict[str, int] = Field(description="The number of examples of each source.")
    notes: list[str] = Field(description="Accuracy estimates and caveats.")


class Progress(BaseModel):
    """The status of a build."""

    state: Literal["running", "done", "failed"]
    step: str
    done: int = Field(description="The number of completed items in this step.")
    total: int | None = Field(description="The number of items in this step, if known.")
    error: str | None


class Problem(BaseModel):
    """The body of an error response."""

    error: str = Field(description="The cause and the fix.")


def build_request_body_spec(
    form_model: type[BaseModel], json_model: type[BaseModel] | None = None
) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that parses its request body itself."""
    models = {"application/json": json_model, "multipart/form-data": form_model}
    content = {
        media_type: {"schema": model.model_json_schema()}
        for media_type, model in models.items()
        if model is not None
    }
    return {"requestBody": {"required": True, "content": content}}
