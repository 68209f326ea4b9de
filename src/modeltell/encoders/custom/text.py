"""The text encoder that wraps a `CustomEncoder`."""

from collections.abc import Sequence

from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.text_normalization import escape_surrogates, normalize_text
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.custom.adapter import CustomEncoderAdapter
from modeltell.encoders.text.tokenizer import tokenize

# They vary in language, layout and punctuation, so that most kinds of feature respond to one.
PROBE_TEXTS = (
    "The committee met on Tuesday, and it was decided that the old bridge would be closed for "
    "repairs. However, not all of the people who live there have been told about this plan.",
    "## Summary\n\n1. **First**, install version 3.12; then run `main()`.\n2. Is it *really* "
    "faster? Yes — by 40%!\n\n- Note: “results” may vary (see https://example.com).",
    "i don't think that's what she said... can you help me with my question, or not? thanks :)",
    "Das ist ein Beispiel für die Sprache. C'est une phrase de la journée. Это не тот текст. "
    "这是一个用于测试的句子。",
)


class CustomTextEncoder(CustomEncoderAdapter):
    """Passes each normalized text that has a word to the user's encoder."""

    kind: SampleKind = "text"

    def create_probe_inputs(self) -> Sequence[str]:
        return PROBE_TEXTS

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return float32 vectors of shape (sample_count, 1, feature_count)."""
        texts = [escape_surrogates(normalize_text(sample.text)) for sample in samples]
        word_counts = tokenize(texts).word_counts
        texts_by_row = {row: text for row, text in enumerate(texts) if word_counts[row]}
        return EncodedBatch(
            vectors=self.compute_vectors(texts_by_row, len(samples)),
            input_sizes=word_counts,
            errors=[sample.problem for sample in samples],
        )
