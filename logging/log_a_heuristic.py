"""Logs what a hand-written heuristic sees and decides, as a SequenceExample text proto.

python logging/log_a_heuristic.py > unrolling.pbtxt
"""

from tfutils import Logger, TensorSpec

FEATURES = [
    TensorSpec("trip_count", "int64_t", [1]),
    TensorSpec("body_size", "int64_t", [1]),
    TensorSpec("unroll_factor", "int64_t", [1]),  # the decision is logged as any feature is
]
LOOPS = [(4, 10), (100, 6), (7, 80), (64, 20)]  # trip count and body size
SIZE_BUDGET = 64


def unroll_factor(trip_count, body_size):
    fitting = [
        factor for factor in (2, 4, 8) if trip_count % factor == 0 and factor * body_size <= SIZE_BUDGET
    ]
    return max(fitting, default=1)


def main():
    log = Logger(FEATURES, TensorSpec("reward", "float", [1]))
    branches_saved = 0
    for trip_count, body_size in LOOPS:
        factor = unroll_factor(trip_count, body_size)
        log.log_event({"trip_count": trip_count, "body_size": body_size, "unroll_factor": factor})
        branches_saved += trip_count - trip_count // factor
    log.log_final_reward(branches_saved)  # known only when the whole function is done
    log.print()


if __name__ == "__main__":
    main()
