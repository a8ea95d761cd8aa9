"""A small tagging problem, with sequences of many lengths and -100 for their padding."""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from pacdiag._training_methods import TRAINING_METHODS
from pacdiag.torch import methods

#: Every method, with options that keep it quick.
METHODS = {name: name for name in TRAINING_METHODS} | {
    "hmc": methods.HMC(most_steps=2),
    "dca": methods.DCA(copies=2),
    "dcwa": methods.DCWA(copies=2, granularity="channel"),
}


class Tagger(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Dropout(dropout))
        self.head = nn.Linear(5, 3)

    def forward(self, tokens, mask):
        return {"logits": self.head(self.body(tokens)) * mask[..., None]}


def sequences(n=24):
    """Return one dict per sequence."""
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(1, 7, (n,), generator=generator).tolist()
    tokens = [torch.randn(length, 4, generator=generator) for length in lengths]
    return [{"tokens": x, "labels": x[:, :3].argmax(1)} for x in tokens]


def padded(examples):
    """Return a batch that is as long as its longest sequence."""
    tokens = pad_sequence([example["tokens"] for example in examples], True)
    labels = pad_sequence([example["labels"] for example in examples], True, -100)
    return {"tokens": tokens, "mask": labels >= 0, "labels": labels}


def single_tokens(batch):
    """Return the tokens that count, each as an example of its own."""
    return {key: values[batch["mask"]] for key, values in batch.items()}
