_target_: src.model.Classifier
hidden: [16]
rate: 0.05
