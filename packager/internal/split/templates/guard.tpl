
{{/*
Helm deletes what an upgrade leaves out, unless the live object has the keep
policy. The guard refuses an upgrade in which a switch would do that to a CRD.
*/}}
{{- define "crdsplit.guard" }}
  {{- $state := .state }}
  {{- $release := .scope.Release }}
  {{- if and $release.IsUpgrade (ne (toString $state.switches.guard) "false") }}
    {{- $switches := list }}
    {{- if not $state.on }}
      {{- $switches = list "enabled=false" }}
    {{- else }}
      {{- if $state.once }}{{ $switches = list "installOnce=true" }}{{ end }}
      {{- range $key, $value := $state.switches.groups }}
        {{- if eq (toString $value) "false" }}{{ $switches = append $switches (print "groups." $key "=false") }}{{ end }}
      {{- end }}
    {{- end }}
    {{- $names := $state.plan.guarded | default list }}
    {{- range $state.crds }}{{ $names = append $names .name }}{{ end }}
    {{- /* Where values name the CRDs, those of the last revision may have had any name. */}}
    {{- if and $switches $state.plan.guardOwned }}
      {{- $all := dict "name" "" }}
      {{- $_ := include "if you may not read CRDs, set COMPANION.guard=false" $all }}
      {{- range $all.live.items }}
        {{- $owner := .metadata.annotations | default dict }}
        {{- if and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) }}
          {{- $names = append $names .metadata.name }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- $exposed := list }}
    {{- range uniq $names }}
      {{- if or $state.once (not (include "crdsplit.allows" (dict "state" $state "group" (splitn "." 2 .)._1))) }}
        {{- $crd := dict "name" . }}
        {{- $_ := include "if you may not read CRDs, set COMPANION.guard=false" $crd }}
        {{- if and $crd.live (ne (get ($crd.live.metadata.annotations | default dict) "helm.sh/resource-policy") "keep") }}
          {{- $exposed = append $exposed . }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- if $exposed }}
      {{- fail (include "crdsplit.safeOrder" (dict "state" $state "scope" .scope "switches" $switches "exposed" $exposed)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Helm prints this name if the lookup is forbidden. */}}
{{- define "if you may not read CRDs, set COMPANION.guard=false" }}
  {{- $_ := set . "live" (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .name) }}
{{- end }}

{{- define "crdsplit.safeOrder" }}
  {{- $plan := .state.plan }}
  {{- $release := .scope.Release }}
  {{- $upgrade := printf "helm upgrade %s %s --namespace %s --reset-then-reuse-values" $release.Name $plan.parentRef $release.Namespace }}
  {{- $adopt := printf "helm upgrade --install %s-crds %s --namespace %s --take-ownership" ($release.Name | trunc 48) $plan.companionRef $release.Namespace }}
  {{- if gt (len $release.Name) 48 }}{{ $adopt = print $adopt " --set parent.releaseName=" $release.Name }}{{ end }}
  {{- if not (hasPrefix "v3" .scope.Capabilities.HelmVersion.Version) }}
    {{- $adopt = print $adopt " --force-conflicts" }}
  {{- end }}
  {{- range $plan.groups }}
    {{- if and (not $.state.once) (include "crdsplit.allows" (dict "state" $.state "group" .)) }}
      {{- $adopt = print $adopt " --set groups." (replace "." "-" .) "=false" }}
    {{- end }}
  {{- end -}}
COMPANION.{{ join " with COMPANION." .switches }} could make Helm delete these CRDs, and all their custom resources, because they do not have the annotation helm.sh/resource-policy=keep yet: {{ join ", " .exposed }}.
The safe order is:
1. Upgrade to this chart with the switches unset and upstream's CRD values as they were. That adds the annotation.
  {{- if .scope.Chart.IsRoot }}
   {{ $upgrade }}
  {{- end }}
2. Adopt the CRDs into a release of their own. If values of yours shape the CRDs, pass them under parent.values.
   {{ $adopt }}
3. Switch off.
  {{- if .scope.Chart.IsRoot }}
   {{ $upgrade }}{{ range .switches }} --set COMPANION.{{ . }}{{ end }}
  {{- end }}
For a CRD that belongs to something else, add the annotation yourself: kubectl annotate crd NAME helm.sh/resource-policy=keep
{{- end }}
