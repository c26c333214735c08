"""How much work each part of a search may do.

Work is counted from sizes, in units of about a nanosecond, and never read from a clock: a result must
not depend on the machine's speed.
"""

# Heuristics.
RESTARTS = 2e8  # on one quadratic; the benchmark's best known BICs are all reached within it
MOST_IDLE_RESTARTS = 140  # in a row that find nothing; more than that found no more on those workloads
NEW_STARTS = 2e9  # after this no new start or compound move begins, so that a call stays interactive
SINGLE_MOVES = 1e10  # from one start; they are cheap and always gain, so they get the most
ALL_LEVEL_MOVES = 2e7  # below this, fitting every move of levels costs less than statsmodels' refit
ALL_TERM_MOVES = 2e8  # the same for terms, which are fewer, and which a quadratic misjudges more
DEAREST_PRICING = 4e9  # of all exact moves at once; past it a single pricing would outlast the search
LONG_ORDER = 200  # levels, past which a pass for each number of runs outlasts the rest of a call
LARGE_MAP = 100  # places, past which borders are settled in sweeps and restarts follow contours
FEW_LEVELS = 24  # in interactions; past this, moves are screened: as good on average, and 7 times as fast
SCREENED_MOVES = 8  # of each kind, priced exactly; held-still prices seldom rank the best one lower
DETOUR = 200  # levels searched for a way round one that leaves its zone; longer ways are rare and dear
SWEEPS = 100  # of all levels to better groups; borders settle in tens, and this only ends a creep
FLANKS = 1e8  # for a size on each side of the best, which only by_size and its plot show

# Proofs.
QUICK_PROOF = 5e7  # for method="auto": about what the rest of a small call takes
LARGEST_FIT = 1e9  # gives a first bound, but where it costs more than this, one too weak to be of use
RESCUE = 2e10  # to find any admissible model, where the alternative is an error
WHOLE_GAP = 3e8  # on the whole gap at once, before passes that each leave a bound
SIEVE = 3e10  # its lists grow exponentially, and past this the tree is the better hope
BEFORE_THREADS = 3e8  # shorter proofs would spend longer starting threads than they save
WORTH_FITTING = 22  # levels and terms that a tree with a fit at each node can prove in QUICK_PROOF
WORTH_COMPILED = 150  # levels that the compiled tree can

BETWEEN_TICKS = 5e7  # inside one kernel, so that Ctrl-C is noticed at once
