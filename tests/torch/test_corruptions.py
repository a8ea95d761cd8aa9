"""The corruptions against SciPy, colorsys, plain loops and moments."""

import colorsys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import ndimage
from torch import nn

import pacdiag
from pacdiag.torch import corruptions, datasets, distortions
from pacdiag.torch.corruptions import NAMES, conditions, corrupt
from tests.helpers import refused

RANDOM = {*NAMES[:4], "glass_blur", "fog", "elastic_transform", "frost", "spatter"}


def pictures(*shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), (0, 0, 1, 1))
    return torch.tensor((noise - noise.min()) / np.ptp(noise))


X = pictures(2, 3, 12, 17)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 1, 8, 8), torch.float16), ((3, 3, 9, 35), torch.float32)]
)
def test_shape_range_and_seeding(name, shape, dtype):
    images = pictures(*shape).to(dtype)
    images[0], images[1] = 0, 1
    before, state = images.clone(), torch.get_rng_state()
    for severity in range(1, 6):
        found = corrupt(images, name, severity)
        assert (found.shape, found.dtype) == (shape, dtype)
        assert 0 <= found.min() <= found.max() <= 1
    assert torch.equal(found, corrupt(images, name, 5))
    assert torch.equal(found, corrupt(images, name, 5, seed=1)) == (name not in RANDOM)
    found.zero_()
    assert torch.equal(images, before)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", NAMES)
def test_batches_do_not_repeat_draws(name, monkeypatch):
    monkeypatch.setattr(corruptions, "_BATCH_PIXELS", 2 * 17**2)
    found = corrupt(X[:1].expand(5, -1, -1, -1), name, 3)
    assert ((found[1:] - found[0]).abs().amax((1, 2, 3)) > 1e-9).tolist() == [name in RANDOM] * 4


@pytest.mark.parametrize("name", [name for name in NAMES if name != "elastic_transform"])
def test_severity_raises_the_distortion(name):
    images = pictures(8, 3, 32, 32)
    chains = {"saturate": [(1, 2), (3, 4, 5)], "glass_blur": [(1, 4), (3, 5)], "frost": [(1, 2, 3)]}
    for chain in chains.get(name, [range(1, 6)]):
        errors = [(corrupt(images, name, s) - images).square().mean() for s in chain]
        assert (np.diff([0, *errors]) > 0).all()


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("gaussian_noise", 0.06**2),
        ("shot_noise", 0.5 / 250),
        ("impulse_noise", 0.02 / 4),
        ("speckle_noise", 0.05**2),
    ],
)
def test_noise_moments(name, variance):
    noise = corrupt(torch.full((50, 3, 32, 32), 0.5), name, 2).double() - 0.5
    for terms, expected in (noise, 0), (noise**2, variance):
        assert abs(terms.mean() - expected) < 4 * terms.std() / terms.numel() ** 0.5


def test_gaussian_and_defocus_blur():
    blurred = ndimage.gaussian_filter(X, (0, 0, 0.7, 0.7), mode="nearest")
    assert_allclose(corrupt(X, "gaussian_blur", 3), blurred)
    blurred = ndimage.gaussian_filter(X, (0, 0, 0.5, 0.5), mode="mirror", radius=1)
    assert_allclose(corrupt(X, "defocus_blur", 2), blurred)
    blurred = ndimage.uniform_filter(X, (1, 1, 3, 3), mode="mirror")
    assert_allclose(corrupt(X, "defocus_blur", 5), blurred)


def test_glass_equals_swapping_one_pixel_at_a_time():
    offsets = torch.randint(2, (2, 2, 12, 17), generator=torch.Generator().manual_seed(0)).numpy()
    expected = X.numpy().copy()
    for image, up, left in zip(expected, *offsets, strict=True):
        for i in range(11, 1, -1):
            for j in range(16, 1, -1):
                rows, columns = [i, i - up[i, j]], [j, j - left[i, j]]
                image[:, rows, columns] = image[:, rows[::-1], columns[::-1]]
    found = distortions._glass_blur(X, torch.Generator().manual_seed(0), 0.05, 1)
    assert_allclose(found, expected)


def test_zoom():
    plane, centre = X[0, 0].numpy(), np.array([5.5, 8])
    zooms = [
        ndimage.affine_transform(plane, np.eye(2) / z, centre - centre / z, order=1)
        for z in np.linspace(1, 1.06, 7)
    ]
    assert_allclose(corrupt(X, "zoom_blur", 1)[0, 0], np.mean([plane, *zooms], 0))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("brightness", lambda h, s, v: (h, s, min(v + 0.3, 1))),
        ("saturate", lambda h, s, v: (h, min(2.5 * s + 0.2, 1), v)),
    ],
)
def test_hsv(name, change):
    images = X.clone()
    images[0, :, 0, :3] = torch.tensor([0, 0.5, 1])
    pixels = images.movedim(1, -1).reshape(-1, 3).tolist()
    expected = [colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*rgb))) for rgb in pixels]
    assert_allclose(corrupt(images, name, 5).movedim(1, -1).reshape(-1, 3), expected, atol=1e-12)


def test_contrast():
    found = corrupt(X, "contrast", 2)
    assert_allclose(found.mean((2, 3)), X.mean((2, 3)))
    assert_allclose(found.std((2, 3)), X.std((2, 3)) / 2)


@pytest.mark.parametrize(("side", "small"), [(32, 20), (64, 40), (8, 5)])
def test_pixelate(side, small):
    pillow = pytest.importorskip("PIL.Image")
    images = pictures(1, 1, side, side).float()
    image = pillow.fromarray(images[0, 0].numpy())
    for size in small, side:
        image = image.resize((size, size), pillow.Resampling.BOX)
    assert_allclose(corrupt(images, "pixelate", 5)[0, 0], image, atol=1e-6)


def test_fog_is_smooth_and_spans_its_range():
    clouds = corrupt(torch.full((4, 1, 32, 32), 0.5), "fog", 2) * 4 - 1
    assert_allclose(clouds.amin((2, 3)), 0, atol=1e-6)
    assert_allclose(clouds.amax((2, 3)), 1, atol=1e-6)
    for axis in 2, 3:  # a slope from 0 to 1 over half the map has steps of 1/16
        assert clouds.diff(dim=axis).abs().mean() < 1 / 16


def test_elastic_goes_from_affine_to_local():
    ramp = torch.linspace(0, 1, 32).expand(20, 1, 32, 32)
    inner = [corrupt(ramp, "elastic_transform", s)[..., 10:22, 10:22] for s in range(1, 6)]
    bends = [part.diff(n=2).abs().mean() for part in inner]
    assert bends[0] < 1e-6
    assert (np.diff(bends) > 0).all()
    assert_allclose(distortions._elastic(X, torch.Generator(), 0, 0, 0), X, atol=1e-5)


@pytest.mark.parametrize("standardised", [False, True])
def test_conditions_feed_shift(standardised):
    images, labels = pictures(30, 3, 8, 8).float(), torch.arange(30) % 2
    members = [nn.Sequential(nn.Flatten(), nn.Linear(192, 2)) for _ in range(2)]
    data, mean, sd = (images, labels), 0, 1
    if standardised:
        moments = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
        mean, sd = torch.tensor(moments).view(2, 3, 1, 1)
        test = (images - mean) / sd, labels
        data = datasets.Data((images[:2], labels[:2]), test, ("a", "b"), None, *moments)
    found = conditions(members, data, names=["fog"], severities=[1, 4], seed=3)
    sets = {"clean": images} | {("fog", s): corrupt(images, "fog", s, seed=3) for s in (1, 4)}
    assert list(found) == list(sets)
    for key, pixels in sets.items():
        assert_allclose(found[key].members[1], members[1]((pixels - mean) / sd).detach(), atol=1e-5)
    rows = pacdiag.shift(found).rows
    assert [(row.name, row.severity) for row in rows] == [("clean", None), ("fog", 1), ("fog", 4)]


@pytest.mark.parametrize(
    ("images", "name", "severity", "code", "facts"),
    [
        (X - 0.5, "fog", 1, "bad_pixels", {"low": -0.5, "high": 0.5}),
        (X * 255, "fog", 1, "bad_pixels", {"high": 255, "saying": "Divide bytes by 255"}),
        (X * torch.nan, "fog", 1, "bad_pixels", {"saying": "nan"}),
        (X.byte(), "fog", 1, "bad_pixels", {"saying": "uint8"}),
        (X[0], "fog", 1, "not_images", {"shape": (3, 12, 17)}),
        (X[:, :2], "fog", 1, "not_images", {"shape": (2, 2, 12, 17)}),
        (X[..., :7], "fog", 1, "not_images", {"shape": (2, 3, 12, 7)}),
        (X, "snow", 1, "bad_option", {"saying": ["'snow'", "'fog'"]}),
        (X, "fog", 0, "bad_option", {"option": "severity"}),
        (X, "fog", 6, "bad_option", {"option": "severity"}),
    ],
)
def test_refusals(images, name, severity, code, facts):
    with refused(code, **facts):
        corrupt(images, name, severity)
    with refused(code, **facts):
        conditions([], (images, None), names=[name], severities=[severity])
