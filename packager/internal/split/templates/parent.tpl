
{{/*
The parent's part. Each template of upstream that makes CRDs still runs at its
own place and with its own context, but through "crdsplit.divert".
*/}}

{{/* Gives a chart's context its state, once. */}}
{{- define "crdsplit.enter" }}
  {{- if not (hasKey . "crdsplit.state") }}
    {{- $_ := set . "crdsplit.state" dict }}
    {{- template "crdsplit.start" dict "into" (get . "crdsplit.state") "switches" (get .Values "COMPANION") }}
  {{- end }}
{{- end }}

{{/* Keeps the added values from templates that print all of .Values, until "crdsplit.finish". */}}
{{- define "crdsplit.hide" }}
  {{- template "crdsplit.enter" . }}
  {{- $state := get . "crdsplit.state" }}
  {{- $_ := set (set $state "values" .Values) "hidden" dict }}
  {{- range $state.plan.added }}
    {{- if hasKey $.Values . }}{{ $_ = set $state.hidden . (get $.Values .) }}{{ $_ = unset $.Values . }}{{ end }}
  {{- end }}
{{- end }}

{{/*
Runs the named template .source, which is empty if its text has moved to the
companion and that is off. A subchart cannot see the switches, so its CRDs wait
for "crdsplit.finish". With .files, that nested chart stands in for .Files.
*/}}
{{- define "crdsplit.divert" }}
  {{- $scope := .scope }}
  {{- if not (hasSuffix (print "/" .file) (toString ($scope.Template).Name)) }}
    {{- /* Another template includes this one, for a checksum say. */}}
    {{- include .source $scope }}
  {{- else }}
    {{- template "crdsplit.enter" $scope }}
    {{- $state := get $scope "crdsplit.state" }}
    {{- $text := "" }}
    {{- if not .files }}
      {{- $text = include .source $scope }}
    {{- else if hasKey $scope.Subcharts "COMPANION" }}
      {{- $own := $scope.Files }}
      {{- $text = include .source (set $scope "Files" (index $scope.Subcharts "COMPANION" "Subcharts" .files "Files")) }}
      {{- $_ := set $scope "Files" $own }}
    {{- end }}
    {{- $found := dict "crds" list }}
    {{- template "crdsplit.read" dict "text" $text "from" $scope.Template.Name "into" $found "strip" $state.plan.strip }}
    {{- $_ := set $state "crds" (concat $state.crds $found.crds | default list) }}
    {{- if .top }}{{ template "crdsplit.writeAsUpstream" dict "state" $state "crds" $found.crds }}{{ end }}
  {{- end }}
{{- end }}

{{- define "crdsplit.writeAsUpstream" }}
  {{- if not (or .state.once .state.templated) }}
    {{- range .crds }}
      {{- if include "crdsplit.allows" (dict "state" $.state "group" .group) }}
        {{- template "crdsplit.write" dict "state" $.state "crd" . }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Runs after every other template of the parent. */}}
{{- define "crdsplit.finish" }}
  {{- template "crdsplit.enter" . }}
  {{- $state := get . "crdsplit.state" }}
  {{- range $key, $value := $state.hidden }}{{ $_ := set $state.values $key $value }}{{ end }}
  {{- $charts := dict "" . }}
  {{- range rest $state.plan.charts }}
    {{- $above := get $charts .parent }}
    {{- $scope := and $above (get $above.Subcharts .name) }}
    {{- if $scope }}
      {{- $_ := set $charts .id $scope }}
      {{- with (get $scope "crdsplit.state" | default dict).crds }}
        {{- $_ = set $state "crds" (concat $state.crds .) }}
        {{- template "crdsplit.writeAsUpstream" dict "state" $state "crds" . }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $companion := get .Subcharts "COMPANION" }}
  {{- if and $state.on (not $companion) (hasKey $charts $state.plan.follows) }}
    {{- fail "the subchart COMPANION is missing from charts/. Run helm dependency build, or set COMPANION.enabled=false." }}
  {{- end }}
  {{- if or $state.plan.guarded $state.plan.guardOwned }}{{ template "crdsplit.guard" dict "state" $state "scope" . }}{{ end }}
  {{- template "crdsplit.deliver" dict "state" $state "charts" $charts "companion" $companion "parent" . "prefix" "COMPANION." }}
{{- end }}
