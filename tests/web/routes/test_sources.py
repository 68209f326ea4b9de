"""Tests of the Sources pages."""

from itertools import product

import pytest

import modeltell
from modeltell import Corpus, Sample
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_image_corpus, make_text
from tests.helpers.web_server import run_test_server, wait_for_page


@pytest.mark.slow
def test_fingerprint_page_supports_tiles_attributor(tmp_path):
    corpus = make_image_corpus(("alpha", "beta"), range(5), image_size=128)
    active = ActiveAttributor(modeltell.fit(corpus, region="tiles"), "tiles", corpus)
    with run_test_server(tmp_path, active) as client:
        response = wait_for_page(client, "/sources/1")
        assert response.status_code == 200, response.text
        assert "<h1><bdi>beta</bdi></h1>" in response.text
        assert response.text.count('<img src="data:') == 5
        assert client.get("/sources/2").status_code == 404


def test_phrase_figures_are_shares_of_texts(text_attributor, tmp_path):
    # Each prompt has four texts per source, and one of alpha's four contains the phrase.
    samples = [
        Sample(
            f"{source}-{prompt}-{seed}",
            make_text(source, prompt, seed, strength=0.02)
            + (" xylophone" if (source, seed) == ("alpha", 0) else ""),
            source,
            str(prompt),
        )
        for source, prompt, seed in product(("alpha", "beta"), range(20), range(4))
    ]
    active = ActiveAttributor(text_attributor, "texts", Corpus("text", tuple(samples)))
    with run_test_server(tmp_path, active) as client:
        page = wait_for_page(client, "/sources/0").text
    assert "xylophone&#34; (% of texts)</td><td>25.0%</td><td>0.0%</td>" in page
