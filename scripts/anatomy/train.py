"""Train the network on synthetic scans, for a given time. See docs/anatomy.md."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from network import UNet
from optimiser import Optimiser
from prepare import load_heads
from synthesis import Synthesiser
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

PATCH = (48, 48, 48)
SHAPES, SHAPE_SHARES = [(80, 96, 80), (80, 112, 112), (96, 112, 128)], [0.7, 0.25, 0.05]
DICE_WEIGHTS = (1.0, 0.4)
"""At the schedule's start and end. Dice finds small structures early, but makes them too large."""


@torch.compile
def loss_of(logits, target, sides, dice_weight):
    """Each is (n, classes, x, y, z). The sums are quickest with a row for each voxel."""
    logits, target, sides = (maps.movedim(1, -1).flatten(0, 3) for maps in (logits, target, sides))
    classes, right = logits.float().split([target.shape[1], 1], 1)
    logs = classes.log_softmax(1)
    probabilities, right = logs.exp(), right[:, 0]
    entropy = -(target * logs).sum() / len(target)
    sizes = (probabilities**2).sum(0) + (target**2).sum(0)
    dice = (2 * (probabilities * target).sum(0) + 20) / (sizes + 20)
    side = (sides[:, 0] * F.softplus(right) + sides[:, 1] * F.softplus(-right)).mean()
    return 2 * entropy + dice_weight * (1 - dice.mean()) + side, dice.detach()


def keep(net, path):
    net.save(path)
    net.export(path.with_suffix(""))


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("heads", type=Path, help="a folder of label maps, or an .xz of prepared heads")
    add("shapes", type=Path, help="a folder of lesion masks in MNI space")
    add("out", type=Path, help="the .npz of weights, saved every 200 steps, and their folder")
    add("--seconds", type=float, required=True)
    add("--rate", type=float, default=7e-4)
    add("--batch", type=int, default=2, help="on a CPU, 1 is twice as slow a sample")
    add("--patches", type=float, default=0, help="share of steps on a patch; 0.95 on a CPU")
    add("--span", type=float, nargs=2, default=(0, 1), help="run this part of the schedule")
    add("--bfloat16", action="store_true", help="twice as fast on a GPU or a CPU that has it")
    add("--resume", help="weights to start from")
    add("--seed", type=int, default=0)
    return parser.parse_args()


def main():
    args = arguments()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    draw = Synthesiser(load_heads(args.heads), args.shapes, device, args.seed)
    net = UNet().load(args.resume) if args.resume else UNet()
    net = net.to(device, memory_format=torch.channels_last_3d)
    # What is saved is a running mean of the weights, so that a checkpoint in mid-run is usable.
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.995))
    optimiser = Optimiser(net, torch.bfloat16 if args.bfloat16 else torch.float32)
    start, step, scores = time.time(), 0, []
    while (elapsed := time.time() - start) < args.seconds:
        step += 1
        done = np.interp(elapsed, (0, args.seconds), args.span)
        whole = SHAPES[draw.rng.choice(len(SHAPES), p=SHAPE_SHARES)]
        shape = PATCH if draw.chance(args.patches) else whole
        samples = [draw(shape) for _ in range(args.batch)]
        scan, target, sides = map(torch.stack, zip(*samples, strict=True))
        with torch.autocast(device, torch.bfloat16, enabled=args.bfloat16):
            logits = net(scan[:, None].contiguous(memory_format=torch.channels_last_3d))
        dice_weight = draw.tensor(np.interp(done, (0, 1), DICE_WEIGHTS))
        loss, dice = loss_of(logits, target, sides, dice_weight)
        net.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step(args.rate * min(step / 100, 1) * (1 - done))
        average.update_parameters(net)
        scores.append(dice)
        if step % 200 == 0:
            percent = (100 * torch.stack(scores).mean(0)).round().int().tolist()
            print(
                f"step {step}, {elapsed:.0f} s, CPU {time.process_time():.0f} s, Dice {percent}",
                flush=True,
            )
            scores.clear()
            keep(average.module, args.out)
    print(f"{step} steps, CPU {time.process_time():.0f} s")
    keep(average.module, args.out)


if __name__ == "__main__":
    main()
