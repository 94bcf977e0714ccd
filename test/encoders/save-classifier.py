"""Save roberta-base with a new head as a user would, in shards, beside its labels for the texts given."""

import json
import sys
from pathlib import Path

import torch
import transformers

BASE = "FacebookAI/roberta-base"
folder, texts = sys.argv[1], json.loads(sys.argv[2])

torch.manual_seed(1)
model = transformers.AutoModelForSequenceClassification.from_pretrained(BASE, num_labels=3)
# A fresh head gives every text nearly the same scores.
torch.nn.init.normal_(model.classifier.out_proj.weight, std=1)
model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="100MB")
transformers.AutoTokenizer.from_pretrained(BASE).save_pretrained(folder)

classify = transformers.pipeline("text-classification", folder, dtype=torch.float32, device="cpu", top_k=None)
Path(folder, "expected.json").write_text(json.dumps(classify(texts, truncation=True)))
