# These values stand at the top when this chart is a release of its own, and
# under "[[ .Companion ]]:" in the values of [[ .Parent ]].

[[ template "switches" . ]]
# For a release of its own: the release of [[ .Parent ]] that webhook and
# certificate names in the CRDs refer to.
parent:
  # Default: this release's name, less "-crds".
  releaseName: ""
  # Default: this release's namespace.
  namespace: ""
  # Values of [[ .Parent ]] that choose or shape the CRDs.
  values: {}
[[- if .Random ]]

# For a release of its own: the webhook's CA certificate in base64, where
# [[ .Parent ]] generates one.
caBundle: ""
[[- end ]]

# For the conditions of the nested charts. Leave these as they are.
internal:
  vendored: false
  never: false
