{{- /*
Added by crdsplit. Its path makes Helm run it before every other template. One of
those prints all of .Values, so the added values are hidden until the last template.
*/}}
{{- template "crdsplit.enter" . }}
{{- $state := get . "crdsplit.state" }}
{{- $_ := set $state "hiddenFrom" .Values }}
{{- $_ = set $state "hidden" dict }}
{{- range $key := keys .Values }}
  {{- if regexMatch $state.plan.addedValues $key }}
    {{- $_ = set $state.hidden $key (get $.Values $key) }}
    {{- $_ = unset $.Values $key }}
  {{- end }}
{{- end }}
