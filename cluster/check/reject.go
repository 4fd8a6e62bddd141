package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// rejections records why the API server would reject the next copy of a CRD.
func (c checker) rejections(ctx context.Context, u upgrade, outcome *Outcome) error {
	reject := func(format string, args ...any) {
		outcome.Rejections = append(outcome.Rejections, fmt.Sprintf(format, args...))
	}
	if apiserver.IsV1beta1(u.next) {
		reject("%s was removed in Kubernetes 1.22", u.next.APIVersion)
		return nil
	}
	for _, version := range outcome.DroppedVersions {
		reject("it drops %s, which is still in status.storedVersions", version)
	}
	for _, change := range u.changes {
		// Whether the other kinds are rejected depends on the cluster, and is settled here.
		switch change.Kind {
		case compat.ScopeChanged, compat.KindChanged, compat.CRDInvalid:
			reject("%s", strings.TrimSpace(change.Version+" "+change.Path+" "+change.Detail))
		case compat.BundleChanged:
			outcome.Notes = append(outcome.Notes, "The "+change.Detail+".")
		}
	}
	if manager := caInjector(u.live); manager != "" && !apiserver.HasWebhook(&u.next.Spec) {
		const patch = `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`
		reject("a server-side apply, as by Helm 4, cannot drop the webhook while %s owns its CA bundle; first run: %s",
			manager, helmcmd.Line("kubectl", "patch", "crd", outcome.Name, "--type=merge", "-p", patch))
	}
	if len(outcome.Rejections) > 0 {
		return nil
	}
	if !c.mayDryRun {
		if u.has(compat.BundleChanged) {
			outcome.Notes = append(outcome.Notes, "An admission policy may reject that. "+
				"Only a user who may update CRDs can ask.")
		}
		return nil
	}
	refusal, err := c.dryRun(ctx, u)
	if refusal != "" {
		reject("%s", refusal)
	}
	return err
}

// dropped returns the stored versions that a CRD lacks.
func dropped(stored []string, crd *cluster.CRD) []string {
	return slices.DeleteFunc(slices.Clone(stored), func(version string) bool {
		return apiserver.Version(&crd.Spec, version) != nil
	})
}

// keepInjectedCA gives the next copy of a CRD the live CA bundle, if it leaves that to be injected.
func keepInjectedCA(live, next *cluster.CRD) {
	if config := apiserver.WebhookConfig(&live.Spec); config != nil && apiserver.NeedsInjectedCA(&next.Spec) {
		apiserver.WebhookConfig(&next.Spec).CABundle = config.CABundle
	}
}

// caInjector returns the field manager that owns a CRD's CA bundle but not its schemas, or "".
func caInjector(live *cluster.CRD) string {
	if live == nil {
		return ""
	}
	for _, entry := range live.ManagedFields {
		owns := func(field string) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
		}
		if owns("caBundle") && !owns("versions") {
			return entry.Manager
		}
	}
	return ""
}

// dryRun offers the next copy of a CRD to the API server, and returns its refusal, or "".
func (c checker) dryRun(ctx context.Context, u upgrade) (string, error) {
	// Controllers write to a CRD too, which makes the live copy stale.
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		offerErr := c.offer(ctx, u.live, u.next)
		if !apierrors.IsConflict(offerErr) {
			return offerErr
		}
		var err error
		u.live, err = c.client.CRD(ctx, u.next.Name)
		return cmp.Or(err, offerErr)
	})
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) {
		return err.Error(), nil
	}
	return "", cluster.Explain("trying the CRD "+u.next.Name+" in a dry run", err)
}

// offer makes the request of a dry run: an update of live, or a creation if that is nil.
func (c checker) offer(ctx context.Context, live, next *cluster.CRD) error {
	offered := new(cluster.CRD)
	request := c.client.REST.Post().AbsPath(cluster.CRDPath)
	if live != nil {
		offered.ObjectMeta = live.ObjectMeta
		request = c.client.REST.Put().AbsPath(cluster.CRDPath, live.Name)
	}
	offered.TypeMeta = next.TypeMeta
	offered.Name = next.Name
	offered.Labels = merged(offered.Labels, next.Labels)
	offered.Annotations = merged(offered.Annotations, next.Annotations)
	offered.Spec = next.Spec
	body, err := json.Marshal(offered)
	if err != nil {
		return err
	}
	request = request.Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", "application/json")
	return request.Body(body).Do(ctx).Error()
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
