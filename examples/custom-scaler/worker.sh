#!/bin/sh
# Handles files from the spool folder $SPOOL until SIGTERM, and finishes the one in hand.
cd "${SPOOL:?}" || exit
trap 'stopping=yes' TERM
while [ -z "$stopping" ]; do
    for file in waiting/*; do
        # Of the workers that try this, one succeeds.
        mv "$file" working/ 2>/dev/null || continue
        sleep 0.5 # the real work goes here
        mv "working/${file#waiting/}" done/
        break
    done
    [ -n "$(ls waiting)" ] || sleep 0.2
done
