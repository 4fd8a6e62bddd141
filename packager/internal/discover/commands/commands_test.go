package commands_test

import (
	"testing"

	"github.com/crdsplit/crdsplit/packager/internal/discover/commands"
)

var (
	nothing   = commands.Effect{}
	applies   = commands.Effect{Applies: true}
	deletes   = commands.Effect{Deletes: true}
	both      = commands.Effect{Applies: true, Deletes: true}
	downloads = commands.Effect{Applies: true, Downloads: true}
)

func TestJudge(t *testing.T) {
	for _, test := range []struct {
		script, title string
		want          commands.Effect
	}{
		{script: "kubectl apply --server-side -f /crds/", want: applies},
		{script: "kubectl apply \\\n  --filename=/tmp/all-crds.yaml", want: applies},
		{script: "kubectl -n x replace -f https://example.com/crd.yaml", want: downloads},
		{script: "curl https://example.com/crds.yaml | kubectl create -f -", want: downloads},
		{script: "for f in /data/crds/*; do kubectl apply -f $f; done", want: applies},
		{script: "kubectl apply -f - <<EOF\nkind: CustomResourceDefinition\nEOF", want: applies},
		{script: "backup install --crds-only --apply", want: applies},
		{script: "operator crds install", want: applies},
		{script: "/client -upgradecrds --target 2", want: applies},
		{script: "helm upgrade --install x y --set installCRDs=true", want: applies},
		{script: "kubectl apply -f /manifests", title: "templates/crd-job.yaml", want: applies},
		{script: "/entrypoint", title: "templates/job.yaml app-crd-installer", want: applies},

		{script: "kubectl delete crd -l app=x", want: deletes},
		{script: "kubectl delete --wait customresourcedefinitions.apiextensions.k8s.io a.b.io", want: deletes},
		{script: "kubectl delete crd/a.b.io || true", want: deletes},
		{script: "kubectl delete clusterrole,crd -l a=b", want: deletes},
		{script: "kubectl delete -f /opt/crds/ -R", want: deletes},
		{script: "kubectl get crd -o name | grep b.io | xargs kubectl delete --wait=false", want: deletes},
		{script: "manager --cleanup-crds", want: deletes},
		{script: "", title: "templates/uninstall-crds.yaml", want: deletes},
		{script: "kubectl delete crd a.b.io; kubectl create -f /crds", want: both},

		{script: "kubectl delete job app-crd-upgrade", want: nothing},
		{script: "kubectl create configmap crds-installed", want: nothing},
		{script: "kubectl wait --for=condition=Established crd/a.b.io && kubectl apply -f /thing.yaml", want: nothing},
		{script: "kubectl apply -f /thing.yaml", title: "templates/wait-for-crds.yaml", want: nothing},
		{script: "kubectl get crd a.b.io", title: "templates/crd-upgrade.yaml", want: nothing},
		{script: "for crd in $(kubectl get crd -o name); do kubectl delete $crd --all; done", want: nothing},
		{script: "kubectl get crd -o name | xargs -I{} kubectl delete {} --all", want: nothing},
		{script: "kubectl get configmap crds -o json | sed s/a/b/ | kubectl apply -f -", want: nothing},
		{script: "kubectl patch crd a.b.io -p '{}'", want: nothing},
		{script: "tool migrate --crd a.b.io", want: nothing},
		{script: "operator --install-crds=false", want: nothing},
		{script: "helm install x y --skip-crds", want: nothing},
		{script: `echo "first; then kubectl delete crd a.b.io" # or kubectl apply -f crds/`, want: nothing},
	} {
		if got := commands.Judge(test.script, test.title); got != test.want {
			t.Errorf("%q in %q: got %+v, want %+v", test.script, test.title, got, test.want)
		}
	}
}

func TestOfReadsEachStyleOfYAML(t *testing.T) {
	for _, container := range []string{
		`- {name: a, command: [kubectl], args: ["delete", 'crd', a.b.io]}`,
		`{"command": ["sh", "-c", "if [ -n x ]; then kubectl delete crd a.b.io; fi"]}`,
		"  command:\n  - kubectl\n  args:\n  - delete\n  # which\n  - crd\n  image: b",
		"- args:\n    - delete\n    - crd\n  command:\n    - kubectl",
		"  args:\n    - -c\n    - |\n      kubectl get pods\n      kubectl delete crd a.b.io",
		"  args:\n    - >-\n      kubectl delete\n      crd a.b.io",
	} {
		if got := commands.Judge(commands.Of(container), ""); got != deletes {
			t.Errorf("got %+v from %q, read as %q", got, container, commands.Of(container))
		}
	}
	const other = "  # args: [delete, crd]\n  args:\n  - delete\n  - pods\n  volumeMounts:\n  - name: crd"
	if got := commands.Judge(commands.Of(other), ""); got != nothing {
		t.Errorf("got %+v from what is no argument", got)
	}
}

func FuzzAnyTextCanBeJudged(f *testing.F) {
	f.Add("command: [sh]\nargs:\n- |\n  for f in crds; do kubectl apply -f ${f}; done")
	f.Fuzz(func(t *testing.T, text string) {
		effect := commands.Judge(commands.Of(text)+commands.Block(text, "args"), "")
		if effect.Downloads && !effect.Applies {
			t.Errorf("%q downloads CRDs without applying them", text)
		}
	})
}
