"""An image's provenance metadata is reported with its result, and does not affect the verdict."""

from PIL import PngImagePlugin

import modeltell
from tests.helpers.synthetic_corpora import make_image, make_image_corpus


def test_identify_reports_a_declaration_that_contradicts_the_verdict(tmp_path):
    attributor = modeltell.fit(make_image_corpus(["alpha", "real"], range(30)))
    images = [make_image("real", prompt) for prompt in range(1000, 1008)]
    verdicts = [result.verdict for result in attributor.identify(images)]
    image = images[verdicts.index("match")]
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("parameters", "a cat\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1")
    untagged_path, tagged_path = tmp_path / "untagged.png", tmp_path / "tagged.png"
    image.save(untagged_path)
    image.save(tagged_path, pnginfo=metadata)

    untagged_result, tagged_result = attributor.identify([untagged_path, tagged_path])
    assert tagged_result.verdict == "match"
    assert tagged_result.probabilities == untagged_result.probabilities
    assert tagged_result.to_dict()["declared"][0]["says"] == "ai"
    assert "real" in tagged_result.disagreement
    assert not {"declared", "disagreement"} & set(untagged_result.to_dict())
