"""Two prompts for a small language model, scored on each example. It needs `pip install torch transformers`."""

from dataclasses import dataclass
from itertools import product
from random import Random

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import replab

PROMPTS = {
    "question": "Review: {review}\nIs this review positive or negative?",
    "bare": "{review}\nSentiment:",
}
#: Made up for this example. Each remark is said of every subject, and so forms a cluster of examples.
SUBJECTS = ("film", "novel", "hotel", "concert", "meal")
REMARKS = {
    "positive": (
        *("was a delight", "was not bad at all", "kept me happy for days", "could hardly have been better"),
        *("never let me down", "was worth twice its price", "won me over in the end", "left nothing to wish for"),
        *("deserves its fame", "made up for a dreadful week"),
    ),
    "negative": (
        *("was a misery", "was not good at all", "tested my patience", "could hardly have been worse"),
        *("promised much and gave little", "was worth half its price", "lost me halfway", "left much to wish for"),
        *("does not deserve its fame", "spoiled a lovely week"),
    ),
}
CASES = [(subject, remark, label) for label in REMARKS for subject, remark in product(SUBJECTS, REMARKS[label])]
#: The seed picks one of these to show before the review.
SHOWN = [("I loved every minute.", "positive"), ("A waste of time.", "negative"), ("Simply superb.", "positive")]


@dataclass
class Config:
    prompt: str = "question"
    model: str = "google/flan-t5-small"
    revision: str = "main"


@replab.study(Config)
def sentiment(config, run):
    tokenizer = AutoTokenizer.from_pretrained(config.model, revision=config.revision)
    model = AutoModelForSeq2SeqLM.from_pretrained(config.model, revision=config.revision)
    prompt, (shown, answer) = PROMPTS[config.prompt], Random(run.seed).choice(SHOWN)
    reviews = [f"The {subject} {remark}." for subject, remark, _ in CASES]
    texts = [f"{prompt.format(review=shown)} {answer}\n\n{prompt.format(review=review)}" for review in reviews]
    start = torch.full((len(texts), 1), model.config.decoder_start_token_id)
    with torch.no_grad():
        logits = model(**tokenizer(texts, return_tensors="pt", padding=True), decoder_input_ids=start).logits[:, 0]
    labels = list(REMARKS)
    chosen = logits[:, [tokenizer(label).input_ids[0] for label in labels]].argmax(dim=1).tolist()
    run.log_examples(
        example=reviews,
        cluster=[remark for _, remark, _ in CASES],
        correct=[labels[choice] == label for choice, (*_, label) in zip(chosen, CASES, strict=True)],
    )


if __name__ == "__main__":
    sentiment()
