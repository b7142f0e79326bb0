package kube

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestEachErrorIsLoggedOnce(t *testing.T) {
	services := schema.GroupResource{Resource: "services"}
	denial := errors.New(`User "speaker" cannot list resource "services"`)
	for want, err := range map[string]error{
		"missing permission: list services":   apierrors.NewForbidden(services, "", denial),
		"cannot list services":                apierrors.NewForbidden(services, "", errors.New("denied by a policy")),
		"missing CRD: services":               apierrors.NewNotFound(services, ""),
		"refuses our token":                   apierrors.NewUnauthorized(""),
		"cannot reach the API server at here": errors.New("connection refused"),
	} {
		var log bytes.Buffer
		errorLog := NewErrorLog(slog.New(slog.NewTextHandler(&log, nil)), "here")
		for _, outcome := range []error{nil, err, err, err, nil, nil} {
			_ = errorLog.Note("list", "services", outcome)
		}
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[0], want) || !strings.Contains(lines[1], "again") {
			t.Errorf("want %q and then its end, got:\n%s", want, &log)
		}
	}
}
