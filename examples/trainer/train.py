"""A stock Hugging Face job that knows nothing of rankwatch: a tiny GPT-2 learns the letters of Python's manual.

It needs `pip install 'transformers[torch]'`, downloads nothing, and takes a few minutes on CPUs. The text is short,
so the model overfits, and its last checkpoint is not its best.
"""

import argparse
from pydoc_data.topics import topics

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

LENGTH = 32


def examples(topic: str, count: int) -> list[dict[str, torch.Tensor]]:
    letters = torch.tensor(list(" ".join(topics[topic].split()).encode("ascii", "ignore")))
    return [{"input_ids": row, "labels": row} for row in letters[: count * LENGTH].view(count, LENGTH)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--lr", type=float, default=1e-3)
    args = parser.parse_args()

    set_seed(0)
    config = GPT2Config(
        vocab_size=128, n_positions=LENGTH, n_embd=64, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    training = TrainingArguments(
        output_dir="out",
        max_steps=args.steps,
        learning_rate=args.lr,
        logging_steps=10,
        eval_strategy="steps",
        eval_steps=100,
        save_steps=100,
        use_cpu=not torch.cuda.is_available(),
    )
    model = GPT2LMHeadModel(config)
    Trainer(model, training, train_dataset=examples("types", 320), eval_dataset=examples("calls", 64)).train()


if __name__ == "__main__":
    main()
