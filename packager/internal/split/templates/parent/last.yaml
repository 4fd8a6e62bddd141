{{- /* Added by crdsplit. Its name makes Helm run it after every other template. */}}
[[- if .HidesValues ]]
{{- if hasKey . "crdsplit.umbrellaValues" }}
  {{- /* The umbrella chart sees what upstream's templates have set in their copy of the values. */}}
  {{- range $key, $value := .Values }}
    {{- $_ := set (get $ "crdsplit.umbrellaValues") $key $value }}
  {{- end }}
{{- end }}
[[- end ]]
[[- if .HidesSubcharts ]]
{{- /* Put back the subcharts that first.yaml has hidden. */}}
{{- range get . "crdsplit.hidden" | default list }}
  {{- $host := $ }}
  {{- range .path }}
    {{- $host = get $host.Subcharts . }}
  {{- end }}
  {{- range $name, $subchart := .subcharts }}
    {{- $_ := set $host.Subcharts $name $subchart }}
  {{- end }}
{{- end }}
[[- end ]]
[[- if .ParentTakesPart ]]
{{- template "crdsplit.enter" . }}
{{- /* The state is copied, since it is about to hold the context that holds it. */}}
{{- $state := omit (get . "crdsplit.state") }}
{{- $_ := set $state "parent" . }}
{{- $_ = set $state "charts" (dict "" .) }}
{{- $_ = set $state "companion" (get .Subcharts "[[ .Companion ]]") }}
{{- $_ = set $state "prefix" (print (include "crdsplit.prefix" .) "[[ .Companion ]].") }}
[[- if .HasSubcharts ]]

{{- /* Note which of upstream's subcharts are on[[ if .HasTemplates ]], and collect the CRDs of their templates[[ end ]]. */}}
{{- range $subchart := $state.plan.subcharts }}
  {{- $above := get $state.charts $subchart.parent }}
  {{- with and $above (get $above.Subcharts $subchart.name) }}
    {{- $_ = set $state.charts $subchart.id . }}
[[- if .HasTemplates ]]
    {{- with (get . "crdsplit.state" | default dict).crds }}
      {{- $_ = set $state "crds" (concat $state.crds .) }}
      {{- template "crdsplit.writeAsUpstream" dict "state" $state "crds" . }}
    {{- end }}
[[- end ]]
  {{- end }}
{{- end }}
[[- end ]]

{{- if and $state.on (not $state.companion) (hasKey $state.charts ($state.plan.follows | default "")) }}
  {{- fail (printf "[crdsplit:missing] The subchart [[ .Companion ]] is missing from charts/. Run helm dependency build, or set %senabled=false." $state.prefix) }}
{{- end }}
[[- if .HasTemplates ]]
{{- if and .Release.IsUpgrade (ne (toString $state.values.guard) "false") }}
  {{- template "crdsplit.guard" set $state "version" [[ printf "%q" .Version ]] }}
[[- if .SkipsItself ]]
  {{- template "crdsplit.keepSkipped" $state }}
[[- end ]]
{{- end }}
[[- end ]]
[[- if .HasCarriers ]]
{{- template "crdsplit.checkCarriers" $state }}
[[- end ]]
{{- if $state.companion }}
[[- if .ChecksOnce ]]
  {{- template "crdsplit.checkOnce" $state }}
[[- end ]]
  {{- template "crdsplit.writeEachOnce" $state }}
{{- end }}
[[- end ]]
