//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

// TestConversionWebhook has the API server convert a resource through the parent's
// Service, named by a companion that was installed in another namespace.
func TestConversionWebhook(t *testing.T) {
	eachChart(t, []upstream{backupOperator}, func(t *testing.T, s *subject) {
		cert := newCertificate(t, t.TempDir(), "app-webhook."+s.namespace+".svc")
		port := fmt.Sprint("webhook.port=", serveConversions(t, cert))
		s.must("install app "+s.parent, s.set(port, s.crds("enabled=false"))...)
		// With no nodes there are no Pods, so the Service is pointed at this process.
		s.run("kubectl", "patch", "service", "app-webhook", "--type=merge", "--patch",
			`{"spec": {"type": "ExternalName", "externalName": "127.0.0.1", "clusterIP": null, "clusterIPs": null}}`)

		s.must("install cluster-wide -n "+s.cluster.newNamespace(t)+" "+s.companion,
			"--set=parent.releaseName=app", "--set=parent.namespace="+s.namespace, "--set=parent.values."+port,
			"--set=parent.values.webhook.caBundle="+base64.StdEncoding.EncodeToString(cert.pem))
		s.spec = `{"schedule": "@daily"}`
		s.witness()

		var old liveObject
		s.cluster.get(t, s.resourcePath(s.liveCRD("backups"), "v1beta1"), &old)
		if old.Spec["cron"] != "@daily" {
			t.Fatalf("read as v1beta1, the spec is %v", old.Spec)
		}
	})
}

// TestWebhookNamesFollowTheRelease checks the companion's defaults, and that no copy with frozen names is offered.
func TestWebhookNamesFollowTheRelease(t *testing.T) {
	eachChart(t, []upstream{backupOperator}, func(t *testing.T, s *subject) {
		s.refused("installOnce", "install app "+s.parent, s.set(s.crds("installOnce=true"))...)
		s.wantCRDs()

		s.must("install app-crds " + s.companion)
		s.wantAnnotation("cert-manager.io/inject-ca-from", s.namespace+"/app-webhook")
		if got := s.liveCRD(
			"backups",
		).Spec.Conversion.Webhook.ClientConfig.Service; got.Namespace != s.namespace ||
			got.Name != "app-webhook" {
			t.Fatalf("the webhook is at %s/%s", got.Namespace, got.Name)
		}
	})
}

// serveConversions starts backup-operator's webhook, and returns its port.
func serveConversions(t *testing.T, cert certificate) int {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct {
				UID, DesiredAPIVersion string
				Objects                []map[string]any
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		for _, object := range review.Request.Objects {
			object["apiVersion"] = review.Request.DesiredAPIVersion
			// The API server prunes whichever name the version does not have.
			if spec, ok := object["spec"].(map[string]any); ok {
				spec["cron"], spec["schedule"] = spec["schedule"], spec["cron"]
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"apiVersion": "apiextensions.k8s.io/v1",
			"kind":       "ConversionReview",
			"response": map[string]any{
				"uid":              review.Request.UID,
				"convertedObjects": review.Request.Objects,
				"result":           map[string]string{"status": "Success"},
			},
		})
	}))
	pair, err := tls.LoadX509KeyPair(cert.file, cert.keyFile)
	check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}
