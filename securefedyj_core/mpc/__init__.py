"""Secret sharing, secure against t passive parties out of 2t + 1 that compute.

`holder.ShareHolder` is the way in. Only the two functions in `reveal` make a secret public.

    arithmetic, residues    wide integers: pooled, and multiplied, as Shamir shares modulo many primes
    three_party_sign        the top bit of a sum of fractions at t = 1: by `finding_zero`, or `joining` with `spans`
    adder                   the same at t >= 2, with `circuits` and `spans`
    boolean                 shared bits
    reveal                  opens the answers on a search's path, or noisy counts
    randomness              who computes, and their common random streams
"""
