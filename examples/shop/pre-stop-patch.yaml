# For `kubectl patch`: what pre-stop.yaml does to the chart, with a pause that outlasts the game day's lag.
spec:
  template:
    spec:
      containers:
        - name: nginx
          lifecycle:
            preStop:
              sleep: {seconds: 6}
