import cv2
import numpy as np
import pytest
import torch

from edapseg_core.data.crops import Window
from edapseg_core.data.ground import paint_markings, resurface
from edapseg_core.data.mixing import paste_bodywork, transplant
from edapseg_core.data.outliers import paste_trimmings
from edapseg_core.data.viewpoints import other_viewpoint, warp_pair
from edapseg_core.labels import membership
from edapseg_core.methods.losses import dice, false_specks, ground_on_obstacles, missed_specks
from edapseg_core.networks.feature_bank import FeatureBank
from edapseg_core.training.deployed import Decoder


@pytest.mark.parametrize("flipped", [False, True])
def test_a_straight_warp_is_the_windows_own_crop(street, flipped):
    window = Window(0, (1920, 960), left=700, top=400, side=96, flipped=flipped)
    homography = window.to_image(street.rgb.shape) @ other_viewpoint(96, 0, np.random.default_rng())
    rgb, ids = warp_pair(street.rgb, street.labels, homography, 96)
    assert np.array_equal(rgb, window.cut(street.rgb))
    assert np.array_equal(ids, window.cut(street.labels))


@pytest.mark.parametrize("seed", range(5))
def test_labels_follow_the_pixels_through_warps_and_transplants(street, seed):
    random, painted = np.random.default_rng(seed), np.dstack([street.labels * 20] * 3)
    window = Window(0, (1920, 960), left=800, top=400, side=256, flipped=False)
    homography = window.to_image(painted.shape) @ other_viewpoint(256, 10, random)
    rgb, ids = warp_pair(painted, street.labels, homography, 256)
    before, donor = ids.copy(), (window.cut(painted), window.cut(street.labels))
    transplant(rgb, ids, donor, np.arange(256) == 11, ids == 3, random)
    assert set(ids[ids != before]) == {11}
    assert np.mean(rgb[..., 0] == ids * 20) > 0.95


def test_bodywork_covers_the_bottom_and_is_no_ground(street):
    rgb, ids = street.rgb[400:656, :256].copy(), street.labels[400:656, :256].copy()
    paste_bodywork(rgb, ids, 8, np.random.default_rng(0))
    assert np.mean(ids[-1] == 8) > 0.5
    assert np.array_equal(rgb[:120], street.rgb[400:520, :256])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("change", [resurface, paint_markings, paste_trimmings])
def test_a_change_that_keeps_the_labels_stays_on_its_surface(street, change, seed):
    before = street.rgb[400:656, :256]
    rgb, surface = before.copy(), street.labels[400:656, :256] == 3
    donor = [before] * (change is paste_trimmings)
    change(rgb, surface, *donor, np.random.default_rng(seed))
    changed = (rgb != before).any(axis=2)
    assert changed[surface].any()
    assert not changed[cv2.dilate(surface.view(np.uint8), np.ones((7, 7))) == 0].any()


def logits_for(ids, classes=4):
    return 20 * torch.nn.functional.one_hot(ids, classes).permute(0, 3, 1, 2).float()


def test_dice_is_zero_for_the_truth_and_skips_ignored_pixels():
    truth = torch.arange(3).repeat_interleave(1200).view(1, 60, 60)
    labels, wrong = truth.clone(), truth.clone()
    labels[:, :5], wrong[:, :5] = 255, 2
    assert dice(logits_for(wrong), labels) == pytest.approx(0, abs=0.01)
    assert dice(logits_for(truth.roll(20, 1)), labels) == pytest.approx(1, abs=0.01)


def test_only_an_obstacle_called_ground_costs_caution():
    ground = torch.from_numpy(membership(["wall", "road", "car", "unknown"], ["road"]))

    def cost(label, called):
        said, truth = (torch.full((1, 2, 2), value) for value in (called, label))
        return ground_on_obstacles(logits_for(said, 3), truth, ground).item()

    assert min(cost(2, called=1), cost(3, called=1)) > 10
    assert max(cost(2, called=0), cost(3, called=2), cost(1, called=2), cost(255, called=1)) < 0.01


def test_a_missed_speck_costs_about_as_much_as_a_missed_crate():
    speck, crate = torch.zeros(2, 1, 60, 60, dtype=torch.long)
    speck[:, 30, 30] = crate[:, 20:40, 20:40] = 3
    blind = logits_for(torch.zeros_like(speck))
    assert 0.5 < missed_specks(blind, speck) / missed_specks(blind, crate) < 2


def test_one_false_speck_costs_but_a_blurred_outline_does_not():
    truth = torch.zeros(1, 60, 60, dtype=torch.long)
    truth[:, 20:30, 20:30] = 3
    blurred, specked = truth.clone(), truth.clone()
    blurred[:, 19:31, 19:31] = specked[:, 50, 50] = 3
    assert false_specks(logits_for(blurred), truth) < 0.01
    assert false_specks(logits_for(specked), truth) > 4


def test_a_speck_on_a_cyclist_scores_lower_than_on_the_road(segmenter):
    names, ids = segmenter.class_names, torch.full((1, 16, 32), 3)
    ids[..., 16:] = names.index("cyclist")
    ids[:, 8, 8] = ids[:, 8, 24] = names.index("unknown")
    classes, scores = Decoder(segmenter.model.info, stride=8)(logits_for(ids, 12), (32, 64))
    assert scores[0, 8, 8, 0] > 250
    assert scores[0, 8, 24, 0] < 10
    assert classes[0, [0, 0, -1, -1], [0, -1, 0, -1]].tolist() == [3, 10, 3, 10]


def test_distance_makes_a_strange_solid_unknown_but_not_strange_ground():
    bank, features = FeatureBank(1, 2, classes=3), torch.zeros(1, 2, 8, 8)
    bank.entries[0, 0], bank.solid[0] = 1, 0  # class 0 is the ground
    features[:, 0, :, :4], features[:, :, :, 4:] = 1, torch.tensor([0.35, 0.94])[:, None, None]
    ids = torch.zeros(1, 8, 8, dtype=torch.long)
    ids[:, :4] = 1
    corners = bank(logits_for(ids, 3), features).argmax(dim=1)[0, ::7, ::7]
    assert corners.tolist() == [[1, 2], [0, 0]]
