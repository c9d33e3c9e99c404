#!/bin/sh
# For `graft reduce --while`: succeeds if the rules beside this file change the model's results.
graft rewrite "$1" --rules "$(dirname "$0")/device.rules" -o /dev/null
[ $? -eq 3 ]
