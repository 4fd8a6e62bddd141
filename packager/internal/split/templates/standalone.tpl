
{{/*
The companion's part. Standing alone, it runs upstream's CRD templates with
contexts that imitate those of the parent and its subcharts.
*/}}
{{- define "crdsplit.standalone" }}
  {{- $state := dict }}
  {{- template "crdsplit.start" dict "into" $state "switches" (omit .Values "parent") }}
  {{- $_ := set $state "templated" (not $state.once) }}
  {{- $source := (index .Subcharts "crd-source").Files }}
  {{- $run := dict "root" . "state" $state "source" $source "into" $state }}
  {{- template "crdsplit.runUpstream" $run }}
  {{- if and $state.plan.random (not $state.once) }}
    {{- $again := dict "crds" list }}
    {{- template "crdsplit.runUpstream" dict "root" . "state" $state "source" $source "into" $again }}
    {{- template "crdsplit.settleCA" dict "state" $state "again" $again.crds }}
  {{- end }}
  {{- template "crdsplit.deliver" dict "state" $state "charts" $run.charts "companion" . "prefix" "" }}
{{- end }}

{{/* Sets .charts to the contexts of upstream's enabled charts, and adds their CRDs to .into. */}}
{{- define "crdsplit.runUpstream" }}
  {{- $root := .root }}
  {{- $parent := $root.Values.parent | default dict }}
  {{- $upstream := .source.Get "upstream.json" | fromJson }}
  {{- /* Upstream sees a first install, so that it never holds a CRD back as already there. */}}
  {{- $release := dict "Service" $root.Release.Service "IsInstall" true "IsUpgrade" false "Revision" 1 }}
  {{- $_ := set $release "Name" ($parent.releaseName | default (trimSuffix "-crds" $root.Release.Name)) }}
  {{- $_ = set $release "Namespace" ($parent.namespace | default $root.Release.Namespace) }}
  {{- $top := mergeOverwrite $upstream.values (deepCopy ($parent.values | default dict)) }}
  {{- $charts := dict }}
  {{- range .state.plan.charts }}
    {{- $about := get $upstream.charts .id }}
    {{- $above := and .id (get $charts .parent) }}
    {{- $values := $top }}
    {{- $enabled := not .id }}
    {{- if $above }}
      {{- $values = mergeOverwrite ($about.values | default dict) (get $above.Values .name | default dict) }}
      {{- $_ = set $values "global" (mergeOverwrite ($values.global | default dict) (deepCopy ($above.Values.global | default dict))) }}
      {{- $_ = set $above.Values .name $values }}
      {{- $enabled = include "crdsplit.enabled" (dict "chart" . "values" $above.Values "tags" $top.tags) }}
    {{- end }}
    {{- if $enabled }}
      {{- $files := $.source.Glob "none" }}
      {{- with $about.files }}{{ $files = (index $root.Subcharts .).Files }}{{ end }}
      {{- /* Only a copy of some chart's .Values has their type, and so methods such as AsMap. */}}
      {{- $typed := deepCopy (index $root.Subcharts "crd-source").Values }}
      {{- $plain := unset $typed "global" }}
      {{- range $key, $value := $values }}{{ $_ = set $plain $key $value }}{{ end }}
      {{- $scope := dict "Values" $typed "Chart" $about.chart "Files" $files "Release" $release "Capabilities" $root.Capabilities "Subcharts" dict }}
      {{- $_ = set $charts .id $scope }}
      {{- if $above }}{{ $_ = set $above.Subcharts .name $scope }}{{ $_ = set $above.Values .name $plain }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $_ = set (set . "charts" $charts) "upstream" $upstream }}
  {{- /* Upstream's helpers exist only inside this call, so they never shadow the parent's own. */}}
  {{- if $upstream.templates }}
    {{- $_ = tpl (print (.source.Get "helpers.tpl") `{{ template "crdsplit.runTemplates" . }}`) . }}
  {{- end }}
{{- end }}

{{/* Prints something if Helm would enable the subchart. */}}
{{- define "crdsplit.enabled" }}
  {{- $verdicts := list }}
  {{- range .chart.conditions }}
    {{- $value := omit $.values }}
    {{- range splitList "." . }}{{ $value = get (ternary $value dict (kindIs "map" $value)) . }}{{ end }}
    {{- if kindIs "bool" $value }}{{ $verdicts = append $verdicts $value }}{{ end }}
  {{- end }}
  {{- $tags := list }}
  {{- range .chart.tags }}{{ $tags = append $tags (get ($.tags | default dict) .) }}{{ end }}
  {{- if append $verdicts (or (has true $tags) (not (has false $tags))) | first }}yes{{ end }}
{{- end }}

{{- define "crdsplit.runTemplates" }}
  {{- range .upstream.templates }}
    {{- $scope := get $.charts .chart }}
    {{- if $scope }}
      {{- $_ := set $scope "Template" (dict "Name" .path "BasePath" .basePath) }}
      {{- $capabilities := $.root.Capabilities }}
      {{- if .hideAPIs }}
        {{- $capabilities = dict "KubeVersion" $capabilities.KubeVersion "HelmVersion" $capabilities.HelmVersion "APIVersions" (slice $capabilities.APIVersions 0 0) }}
      {{- end }}
      {{- $text := include .source (set $scope "Capabilities" $capabilities) }}
      {{- if .makesCRDs }}
        {{- template "crdsplit.read" dict "text" $text "from" .path "into" $.into "strip" $.state.plan.strip }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/*
A CA that upstream generates would not be the one that the parent's webhook
serves with. It shows as a difference between two runs.
*/}}
{{- define "crdsplit.settleCA" }}
  {{- range $i, $crd := .state.crds }}
    {{- $pair := list $crd (index $.again $i) }}
    {{- if and (include "crdsplit.allows" (dict "state" $.state "group" $crd.group)) (include "crdsplit.differ" $pair) }}
      {{- range $copy := and $.state.switches.caBundle $pair | default list }}
        {{- range list "before" "after" }}
          {{- $_ := set $copy . (regexReplaceAll "(caBundle:\\s*([|>]-?\\s+)?[\"']?)[A-Za-z0-9+/]{16,}=*" (get $copy .) (print "${1}" $.state.switches.caBundle)) }}
        {{- end }}
      {{- end }}
      {{- if include "crdsplit.differ" $pair }}
        {{- fail (printf "upstream generates part of the CRD %s anew at each render, most likely its webhook's CA, and this release cannot know the parent's. Set caBundle to the parent's CA certificate in base64, or have cert-manager inject it, with upstream's values under parent.values." $crd.name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
