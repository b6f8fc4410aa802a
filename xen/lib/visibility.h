/* Included before every source: with all symbols local, position-independent code needs no GOT. */
#pragma GCC visibility push(hidden)
