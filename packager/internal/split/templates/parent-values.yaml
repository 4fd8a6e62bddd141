
# Added by crdsplit: the CRDs are delivered by the [[ .Companion ]] subchart.
[[ .Companion ]]:
[[ include "switches" . | indent ]]
[[- if .Vendored ]]
  # Leave this as it is: it has crds/ delivered as upstream does.
  internal:
    vendored: true
[[ end -]]
