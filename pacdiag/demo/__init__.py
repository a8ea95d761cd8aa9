"""Test logits of small networks on Fashion-MNIST, for ``pacdiag demo``. See README.md here."""
