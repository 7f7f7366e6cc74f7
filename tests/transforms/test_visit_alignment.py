import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_temporal.data.phantom import draw_chest
from monai_temporal.networks.attention_tcn import AttentionTCN
from monai_temporal.networks.spatial_transformer import SpatialTransformer
from monai_temporal.transforms.registration import RegisterVisits, RegisterVisitsd
from monai_temporal.utils.errors import InputError


def series(degrees=10.0, zoom=1.0, shift=(0.1, -0.1), width=256):
    """A phantom, and a copy that scipy has moved; their label maps; and the map of (row, column) between them."""
    chest, turn = draw_chest(3, size=256), np.radians(degrees)
    film, mask = (part[:, (256 - width) // 2 :][:, :width] for part in (chest.pixels, chest.mask))
    linear = zoom * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    centre, offset, back = (np.array(film.shape) - 1) / 2, np.multiply(shift, film.shape), np.linalg.inv(linear)
    later, later_mask = (
        ndimage.affine_transform(part, back, centre - back @ (centre + offset), order=order)
        for part, order in ((film, 1), (mask, 0))
    )
    images, labels = (torch.from_numpy(np.stack(pair))[:, None] for pair in ((film, later**1.3), (mask, later_mask)))
    return images.float(), labels, np.column_stack([linear, offset])


@pytest.mark.parametrize(
    ("kind", "degrees", "zoom", "width"),
    [("rigid", 10, 1, 256), ("affine", -10, 1.1, 256), ("affine", 10, 0.9, 256), ("affine", 6, 0.95, 200)],
)
def test_known_motion_is_recovered_to_two_pixels(kind, degrees, zoom, width):
    images, labels, truth = series(degrees, zoom, width=width)
    found = RegisterVisits(kind).estimate(*images)[::-1][:, [1, 0, 2]] * [1, 1, 128]
    corners = np.array([[y, x, 1] for y in (-128, 128) for x in (-width / 2, width / 2)]).T
    assert np.linalg.norm((found - truth) @ corners, axis=0).max() < 2
    moved = RegisterVisits(kind)(images, labels)
    assert moved.succeeded.all()
    assert (moved.labels[1] == labels[0])[moved.labels[1] > 0].float().mean() > 0.97
    assert (moved.images[1] - images[0] ** 1.3)[moved.labels[1] > 0].abs().mean() < 0.02


def test_rigid_registration_keeps_sizes():
    linear = RegisterVisits("rigid").estimate(*series(zoom=1.1)[0])[:, :2]
    np.testing.assert_allclose(linear @ linear.T, np.eye(2), atol=1e-9)


@pytest.mark.parametrize("bad", ["blank", "noise", "nan"])
def test_a_failure_keeps_its_film_and_touches_no_other_visit(bad):
    images, labels, _ = series()
    alone = RegisterVisits()(images, labels)
    noise = torch.rand(1, 256, 256, generator=torch.Generator().manual_seed(0))
    film = {"blank": noise * 0, "noise": noise, "nan": noise.where(noise > 0.01, torch.nan)}[bad]
    data = {"image": torch.stack([images[0], film, images[1]]), "mask": labels[[0, 1, 1]]}
    given = {key: value.clone() for key, value in data.items()}
    moved = RegisterVisitsd(mask_key="mask")(data)
    assert moved["registered"].tolist() == [True, False, True]
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(data, given, **exactly)
    for key, expected in (("image", alone.images), ("mask", alone.labels)):
        torch.testing.assert_close(moved[key], torch.cat([given[key][:2], expected[1:]]), **exactly)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="Did you mean affine"):
        RegisterVisits("afine")
    with pytest.raises(InputError, match=r"\(T, 1, H, W\)"):
        RegisterVisits()(torch.rand(2, 64, 64))


def test_the_spatial_transformer_starts_as_the_identity():
    first, later = torch.rand(2, 3, 1, 40, 56)
    torch.testing.assert_close(SpatialTransformer()(first, later), later, atol=1e-4, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(SpatialTransformer()(first, later), later, atol=1e-4, rtol=0)


def test_the_spatial_transformer_learns_to_undo_shifts_that_it_has_not_seen():
    torch.manual_seed(0)
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, 32)] * 2, indexing="ij")

    def blobs(offsets):
        return (-((x - offsets[0]) ** 2 + (y - offsets[1]) ** 2) / 0.1).exp()

    network, first = SpatialTransformer(size=32), blobs(torch.zeros(2, 16, 1, 1, 1))
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(60):
        optimizer.zero_grad()
        (network(first, blobs(0.4 * torch.rand(2, 16, 1, 1, 1) - 0.2)) - first).square().mean().backward()
        optimizer.step()
    later = blobs(0.4 * torch.rand(2, 16, 1, 1, 1) - 0.2)
    assert (network(first, later) - first).square().mean() < 0.2 * (later - first).square().mean()


def test_the_temporal_loss_reaches_the_spatial_transformer_from_real_visits_alone():
    torch.manual_seed(0)
    align, temporal = SpatialTransformer(size=16), AttentionTCN(16, 16, heads=2).eval()
    films, mask = torch.rand(2, 3, 1, 16, 16), torch.tensor([[True, True, True], [True, True, False]])

    def gradient(films):
        visits = torch.stack([films[:, 0], *(align(films[:, 0], later) for later in films.unbind(1)[1:])], dim=1)
        features = torch.nn.functional.avg_pool2d(visits[:, :, 0], 4).flatten(2)
        return torch.autograd.grad(temporal(features, mask)[:, 0].sum(), align.head.bias)[0]

    assert gradient(films).abs().min() > 0
    torch.testing.assert_close(gradient(films * mask[..., None, None, None]), gradient(films))
