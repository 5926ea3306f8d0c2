"""The hit callers on simulated screens with a known truth. Seeds 0 to 49 were not used in tuning."""

from dataclasses import replace

from motiwlib.simulate.screens import screen
from motiwlib.simulate.stress import SCENARIOS, Scenario
from motiwlib.simulate.validation import score_screen, stress_summary, stress_test

SEEDS, usual = range(50), Scenario()
FURTHER = {
    "15% of cells shifted by 3 SD": replace(usual, affected=0.15, shift=(3, 3)),
    "1.5 times the spread, same mean": replace(usual, affected=0, spread=1.5),
    "3 hits of 376": replace(usual, hits=3),
    "follow-up: 280 hits of 376": replace(usual, hits=280),
    "one plate, no replicates": replace(usual, replicates=1),
    "12 conditions, 4 controls": replace(usual, conditions=12, hits=2, controls=4),
    "positions shifted by 0.6 SD": replace(usual, position_shift=0.6),
}

print(stress_summary(stress_test(SEEDS)).round(3).to_string(index=False), flush=True)
print(stress_summary(stress_test(SEEDS, FURTHER, ["default"])).round(3).to_string(index=False), flush=True)
empty = stress_test(SEEDS, {name: replace(scenario, hits=0) for name, scenario in SCENARIOS.items()}, ["default"])
print("Screens with a call, of 50 with no true hit:")
print((empty["called"] > 0)[empty["nominal"] == 0.05].groupby(empty["scenario"], sort=False).sum().to_string())
for tracks in (150, 300):
    print(f"The paper's screen on 24 plates, with {tracks} tracks a well:")
    print(score_screen(screen(layouts=8, wells=384, tracks=tracks)).round(1).to_string(index=False), flush=True)
