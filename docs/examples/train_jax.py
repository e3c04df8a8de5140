"""JAX, with no PyTorch: python train_jax.py FOLDER"""

import sys

import jax
import jax.numpy as jnp

import feedd
from feedd import transforms as T


def mean_loss(weights: jax.Array, batch: feedd.Batch) -> jax.Array:
    images, labels = batch
    scores = jax.nn.log_softmax(images.reshape(len(images), -1) @ weights)
    return -jnp.mean(scores[jnp.arange(len(labels)), labels], where=batch.valid)


@jax.jit
def step(weights: jax.Array, batch: feedd.Batch) -> tuple[jax.Array, jax.Array]:
    loss, gradient = jax.value_and_grad(mean_loss)(weights, batch)
    return weights - 0.01 * gradient, loss


def main(folder: str) -> None:
    loader = feedd.Loader(
        folder,
        batch_size=8,
        shuffle=True,
        transform=[T.Resize((16, 16)), T.ToTensor(), T.Normalize([0.5], [0.5])],
        output="jax",
        channels_last=True,
        pad_last=True,  # so that every batch has one shape, and `step` compiles once
    )
    weights = jnp.zeros((16 * 16 * 3, len(loader.dataset.classes)))
    for epoch in range(3):
        total = 0.0
        for batch in loader:
            weights, loss = step(weights, batch)
            total += float(loss)
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
