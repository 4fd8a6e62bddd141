package images

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

const sum = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// mentionsIn returns "CONFIDENCE REFERENCE" for each mention in an object, joined by commas.
func mentionsIn(t *testing.T, kind, name, object string) string {
	t.Helper()
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(object), &root); err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, m := range scan(&root, kind, name).mentions {
		found = append(found, string(m.Confidence)+" "+strings.TrimPrefix(m.name.String(), "docker.io/"))
	}
	return strings.Join(found, ", ")
}

func TestScanFindsImagesWhereverTheyStand(t *testing.T) {
	for _, c := range []struct{ object, want string }{
		// Pods.
		{`containers: [{image: nginx}]`, "certain library/nginx:latest"},
		{`initContainers: [{image: "localhost:5000/a:1"}]`, "certain localhost:5000/a:1"},
		{`containers: [{image: "a/b:1@` + sum + `"}]`, "certain a/b:1@" + sum},
		{`volumes: [{image: {reference: "ex.io/model:1"}}]`, "certain ex.io/model:1"},
		{`containers: [{image: "a:1", image: "a:2"}]`, "certain library/a:2"},
		{`{x: &i "tool:2", containers: [{image: *i}]}`, "certain library/tool:2"},

		// Arguments and variables.
		{`args: ["--solver-image=ex.io/solver:v1"]`, "likely ex.io/solver:v1"},
		{`args: [--helper-image, "busybox:1.36"]`, "likely library/busybox:1.36"},
		{`args: ["--images=a/b:c,redis:7"]`, "likely a/b:c, likely library/redis:7"},
		{`args: ["--set={image: a/b:c}"]`, "likely a/b:c"},
		{`args: ["--image=busybox"]`, "guess library/busybox:latest"},
		{`args: ["--reloader=ex.io/reloader:v0.3"]`, "guess ex.io/reloader:v0.3"},
		{`args: ["--proxy-image=ex.io/proxy", "--proxy-image-tag=7"]`, "likely ex.io/proxy:7"},
		{`env: [{name: RELATED_IMAGE_DB, value: "postgres:16"}]`, "likely library/postgres:16"},
		{`env: [{name: DB_IMAGES, value: "15=ex.io/db:15\n16=ex.io/db:16"}]`, "likely ex.io/db:15, likely ex.io/db:16"},
		{`env: [{name: A_IMAGE_REPOSITORY, value: ex.io/a}, {name: A_IMAGE_TAG, value: "3"}]`, "likely ex.io/a:3"},
		{`env: [{name: HELPER, value: "team/kubectl:1.30"}]`, "guess team/kubectl:1.30"},
		{`env: [{name: HELPER, value: "ex.io/a@` + sum + `"}]`, "likely ex.io/a@" + sum},
		{`command: [sh, -c, "skopeo copy docker://a/b:c dir:/x"]`, "likely a/b:c"},
		{`command: [sh, -c, "set -e\n# ex.io/old:1.0\nkubectl run x --image a/b:c\n"]`, "likely a/b:c"},
		{`note: "It runs ex.io/a:1.0."`, "guess ex.io/a:1.0"},

		// Command lines.
		{`args: ["docker pull nginx:1.25"]`, "likely library/nginx:1.25"},
		{`args: ["sudo podman image pull -q nginx && echo ok"]`, "guess library/nginx:latest"},
		{`args: ["crane copy 'redis:7' ex.io/m/redis:7.0"]`, "likely library/redis:7"},
		{`args: ["kubectl run x --image=busybox:1.36"]`, "likely library/busybox:1.36"},
		{`args: ["/bin/ctr -n k8s.io image pull alpine:edge"]`, "likely library/alpine:edge"},
		{`args: ["id=$(docker run --rm -u a:b -e 'A=b c:d' node:lts x:y)"]`, "likely library/node:lts"},
		{`args: ["docker run --sig-proxy --name x node:22"]`, "likely library/node:22"},
		{`args: ["docker run \\\n -v $(pwd -P):/w \\\n node:22"]`, "likely library/node:22"},
		{`args: ["kubectl -n x set image ds/a web=a:1 db=b:7"]`, "likely library/a:1, likely library/b:7"},
		{`args: ["skopeo copy docker://a/b:c docker://ex.io/b:1.0"]`, "likely a/b:c"},
		{`{command: [crictl], args: [pull, "pause:3.9"]}`, "likely library/pause:3.9"},
		{`{image: "ex.io/crane:1", args: [cp, "a:1", "ex.io/n:1.0"]}`, "likely ex.io/crane:1, likely library/a:1"},
		{`data: {Dockerfile: "FROM golang:1.24 AS build\nFROM build\n"}`, "likely library/golang:1.24"},

		// Custom resources.
		{`spec: {image: nginx}`, "guess library/nginx:latest"},
		{`spec: {imageName: "ex.io/pg:16"}`, "likely ex.io/pg:16"},
		{`spec: {baseImage: ex.io/a, version: v2}`, "likely ex.io/a:v2"},
		{`spec: {image: "ex.io/a:1", version: v2}`, "likely ex.io/a:1"},
		{`image: {registry: ex.io, repository: a/b, tag: 1.10}`, "likely ex.io/a/b:1.10"},
		{`image: {repository: redis, tag: 7, digest: "` + sum + `"}`, "likely library/redis:7@" + sum},
		{`image: {name: ex.io/a, tag: "` + sum + `"}`, "likely ex.io/a@" + sum},
		{`driver: {repository: ex.io/gpu, image: driver, version: "550"}`, "likely ex.io/gpu/driver:550"},
		{`images: [{name: a, newName: ex.io/a, newTag: "2"}]`, "likely ex.io/a:2"},
		{`images: [{name: first, repository: ex.io/team/a, tag: "2"}]`, "likely ex.io/team/a:2"},
		{`images: {web: "a/web:x", cache: "redis:7.2"}`, "likely a/web:x, guess library/redis:7.2"},
		{`build: {repository: team/source, image: "team/app:1", registry: "off"}`, "likely team/app:1"},
		{`agent: {repository: quay.io/a/agent, tag: v1}`, "guess quay.io/a/agent:v1"},
		{`properties: {image: {type: string, default: "a/b:1"}}`, "likely a/b:1"},

		// Documents in strings.
		{`data: {a.yaml: "pod:\n  containers:\n  - image: nginx\n"}`, "certain library/nginx:latest"},
		{`data: {a.json: "{\n\t\"sidecarImage\":\"ex.io/a:1\"\n}"}`, "likely ex.io/a:1"},
		{`data: {a.yaml: "x: 1\n---\nimage:\n  repository: a/b\n  tag: c\n"}`, "guess a/b:c"},
		{`data: {v: '{"global": {"hub": "ex.io/m", "tag": "1"}, "proxy": {"image": "p"}}'}`, "guess ex.io/m/p:1"},
		{`data: {a.toml: "[cri]\nsandbox_image = \"ex.io/pause:3\"\n"}`, "likely ex.io/pause:3"},
		{`data: {a.xml: "<agent>\n<image>ci/agent:3206.v1</image>\n</agent>"}`, "likely ci/agent:3206.v1"},
		{`data: {a.tpl: "{{ if .x }}\n- image: a/b:c\n{{ end }}\n"}`, "likely a/b:c"},
	} {
		if got := mentionsIn(t, "Thing", "first", c.object); got != c.want {
			t.Errorf("%s\n got %q\nwant %q", c.object, got, c.want)
		}
	}
}

func TestScanPassesOverLookAlikes(t *testing.T) {
	for _, object := range []string{
		`env: [{name: DB, value: "postgres:5432"}, {name: CACHE, value: "redis.default.svc:6379"}]`,
		`env: [{name: IMAGE_SERVICE, value: "images:8080"}, {name: RENDER_IMAGE, value: "render.svc:80"}]`,
		`env: [{name: IMAGE_PULL_POLICY, value: never}, {name: IMAGE_TAG, value: v1.2}]`,
		`env: [{name: IMAGE_REGISTRY, value: quay.io/team}]`,
		`args: ["--url=https://quay.io/a/b:1.0", "--chart=oci://ghcr.io/a/b:1.0", "db.example.com:5432/app"]`,
		`args: ["api.default.svc:8080/v1/jobs:run", "10.0.0.0/8", "0.0.0.0:8080/metrics", "/etc/a/b:1.0"]`,
		`args: ["node-role.kubernetes.io/master:NoSchedule", "nvidia.com/gpu:1", "apps/v1:Deployment"]`,
		`args: ["cert-manager.io/v1:v1.2", "app.kubernetes.io/version:1.2.3", "conf.d/app:1.0"]`,
		`args: ["github.com/a/b:v1.2.3", "golang.org/x/net@v0.1.0", "sigs.k8s.io/yaml:v1.4.0", "git@ex.io:a/b.git"]`,
		`args: ["--image=$(IMAGE)", "--image=ex.io/a:${TAG}", "--image=$(REGISTRY)/a:1.0", "` + sum + `"]`,
		`args: ["echo docker pull failed", "echo 'docker run done'", "docker pull $IMAGE", "docker pull a:${TAG}"]`,
		`args: ["docker build -t app:1 . && docker run app:1", "docker build . --tag=ex.io/a:1.0"]`,
		`args: ["docker tag $A ex.io/a:1.0; docker push ex.io/a:1.0"]`,
		`args: ["docker run --unknown $IMAGE sh", "docker exec db:1 ls", "docker login host:5000", "git pull a:b"]`,
		`args: ["docker pull\nnext:1", "docker run -p 80:80 -v data:data $IMAGE", "SELECT 1\nFROM users\n"]`,
		`message: docker pull failed`,
		`source: {repository: github.com/a/b, tag: v1.0.0}`,
		`chart: {repository: stable, name: redis, version: 1.2.3}`,
		`chart: {repository: ghcr.io/team/charts, version: 1.2.3}`,
		`metadata: {labels: {image: web}}`,
		`containers: [{image: auto}, {image: "ghcr.io/team/*"}, {image: ""}]`,
		`spec: {image: true, logoImage: img/logo.png, backgroundImage: dark, imagePullSecrets: [{name: a}]}`,
		`data: {dashboard: '{"image": "gauge", "type": "image/png"}'}`,
		`annotations: {description: "For example, quay.io/a/b:1.0"}`,
	} {
		if got := mentionsIn(t, "Thing", "first", object); got != "" {
			t.Errorf("%s\n got %q, want nothing", object, got)
		}
	}
}

func TestScanTakesKindAndNameIntoAccount(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("image: ex.io/a:1\n"))
	if got := mentionsIn(t, "Secret", "config", "data: {a: "+encoded+"}"); got != "likely ex.io/a:1" {
		t.Errorf("a Secret gave %q", got)
	}
	set := `{metadata: {labels: {app/name: a, app/version: v1}}, data: {plugin: "ex.io/plugin:x"}}`
	if got := mentionsIn(t, "ConfigMap", "driver-image-set", set); got != "likely ex.io/plugin:x" {
		t.Errorf("a ConfigMap of images gave %q", got)
	}
}

// FuzzWords holds that the scanner of plain text loses nothing: the proof compares only the names and
// the text around them.
func FuzzWords(f *testing.F) {
	f.Add("run --image=a/b:1 docker://ex.io/c:2.0.\n# ex.io/d:1\n\"image\": \"e:1\"")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, cutOut) || hasMarker(text) {
			t.Skip()
		}
		var s scanner
		rest := s.words(text, position{around: labelled})
		for _, m := range s.mentions {
			rest = strings.Replace(rest, cutOut, m.Text, 1)
			if name, err := imagename.Parse(m.name.String()); err != nil || name != m.name {
				t.Errorf("%q became %q, which reads back as %q (%v)", m.Text, m.name, name, err)
			}
		}
		if diff := cmp.Diff(text, rest); diff != "" {
			t.Error(diff)
		}
	})
}

// FuzzScan holds that no document makes the scanner panic or report an invalid name.
func FuzzScan(f *testing.F) {
	f.Add(`{image: {repository: a, tag: 1}, env: [{name: IMAGE, value: b}], d: "x:\n  image: c:1\n", "": [-a, *x]}`)
	f.Add(`{global: {hub: ex.io, tag: 1}, a: &x {image: b}, args: [--image, c, --tag=1], e: *x}`)
	f.Fuzz(func(t *testing.T, text string) {
		documents, ok := parseDocuments(text)
		if !ok || hasMarker(text) {
			t.Skip()
		}
		for _, m := range scan(documents[0], "Secret", "a").mentions {
			if _, err := imagename.Parse(m.Text); err != nil {
				t.Error(err)
			}
		}
	})
}
