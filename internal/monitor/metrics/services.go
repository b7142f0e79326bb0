package metrics

// The controller's metrics of each Service. The label is as in shop/web.
var (
	ServiceReady = controller.add("fairlead_service_ready", Gauge,
		"1 while the Service's fairlead.io/Ready condition is True.", "service")
	ServiceDark = controller.add("fairlead_service_dark_seconds_total", Counter,
		"Time for which clients could not reach the Service, by the history that the controller and the speakers keep.",
		"service")
)
