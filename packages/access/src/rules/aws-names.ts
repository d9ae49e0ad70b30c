// The names in AWS's authorization reference, which tell a real one that we do not serve from a
// misspelt one. Only a Deny is refused for a name that is missing here.

const words = (text: string): readonly string[] => text.trim().toLowerCase().split(/\s+/);

export const IOT_RESOURCE_TYPES: readonly string[] = words(`
  authorizer billinggroup cacert cert certificateprovider client command custommetric dimension
  domainconfiguration fleetmetric index job jobtemplate mitigationaction otaupdate package policy
  provisioningtemplate rolealias rule ruledestination scheduledaudit securityprofile stream thing
  thinggroup thingtype topic topicfilter tunnel
`);

/** Without their "iot:". */
export const IOT_ACTIONS: readonly string[] = words(`
  AcceptCertificateTransfer AddThingToBillingGroup AddThingToThingGroup
  AssociateSbomWithPackageVersion AssociateTargetsWithJob AssumeRoleWithCertificate AttachPolicy
  AttachPrincipalPolicy AttachSecurityProfile AttachThingPrincipal
  CancelAuditMitigationActionsTask CancelAuditTask CancelCertificateTransfer
  CancelDetectMitigationActionsTask CancelJob CancelJobExecution ClearDefaultAuthorizer
  CloseTunnel ConfirmTopicRuleDestination Connect CreateAuditSuppression CreateAuthorizer
  CreateBillingGroup CreateCertificateFromCsr CreateCertificateProvider CreateCommand
  CreateCustomMetric CreateDimension CreateDomainConfiguration CreateDynamicThingGroup
  CreateFleetMetric CreateJob CreateJobTemplate CreateKeysAndCertificate CreateMitigationAction
  CreateOTAUpdate CreatePackage CreatePackageVersion CreatePolicy CreatePolicyVersion
  CreateProvisioningClaim CreateProvisioningTemplate CreateProvisioningTemplateVersion
  CreateRoleAlias CreateScheduledAudit CreateSecurityProfile CreateStream CreateThing
  CreateThingGroup CreateThingType CreateTopicRule CreateTopicRuleDestination
  DeleteAccountAuditConfiguration DeleteAuditSuppression DeleteAuthorizer DeleteBillingGroup
  DeleteCACertificate DeleteCertificate DeleteCertificateProvider DeleteCommand
  DeleteCommandExecution DeleteConnection DeleteCustomMetric DeleteDimension
  DeleteDomainConfiguration DeleteDynamicThingGroup DeleteFleetMetric DeleteJob DeleteJobExecution
  DeleteJobTemplate DeleteMitigationAction DeleteOTAUpdate DeletePackage DeletePackageVersion
  DeletePolicy DeletePolicyVersion DeleteProvisioningTemplate DeleteProvisioningTemplateVersion
  DeleteRegistrationCode DeleteRoleAlias DeleteScheduledAudit DeleteSecurityProfile DeleteStream
  DeleteThing DeleteThingGroup DeleteThingShadow DeleteThingType DeleteTopicRule
  DeleteTopicRuleDestination DeleteV2LoggingLevel DeprecateThingType
  DescribeAccountAuditConfiguration DescribeAuditFinding DescribeAuditMitigationActionsTask
  DescribeAuditSuppression DescribeAuditTask DescribeAuthorizer DescribeBillingGroup
  DescribeCACertificate DescribeCertificate DescribeCertificateProvider DescribeCustomMetric
  DescribeDefaultAuthorizer DescribeDetectMitigationActionsTask DescribeDimension
  DescribeDomainConfiguration DescribeEncryptionConfiguration DescribeEndpoint
  DescribeEventConfigurations DescribeFleetMetric DescribeIndex DescribeJob DescribeJobExecution
  DescribeJobTemplate DescribeManagedJobTemplate DescribeMitigationAction
  DescribeProvisioningTemplate DescribeProvisioningTemplateVersion DescribeRoleAlias
  DescribeScheduledAudit DescribeSecurityProfile DescribeStream DescribeThing DescribeThingGroup
  DescribeThingRegistrationTask DescribeThingType DescribeTunnel DetachPolicy
  DetachPrincipalPolicy DetachSecurityProfile DetachThingPrincipal DisableTopicRule
  DisassociateSbomFromPackageVersion EnableTopicRule GetBehaviorModelTrainingSummaries
  GetBucketsAggregation GetCardinality GetCommand GetCommandExecution GetConnection
  GetEffectivePolicies GetIndexingConfiguration GetJobDocument GetLoggingOptions GetOTAUpdate
  GetPackage GetPackageConfiguration GetPackageVersion GetPendingJobExecutions GetPercentiles
  GetPolicy GetPolicyVersion GetRegistrationCode GetRetainedMessage GetStatistics
  GetThingConnectivityData GetThingShadow GetTopicRule GetTopicRuleDestination GetV2LoggingOptions
  ListActiveViolations ListAttachedPolicies ListAuditFindings ListAuditMitigationActionsExecutions
  ListAuditMitigationActionsTasks ListAuditSuppressions ListAuditTasks ListAuthorizers
  ListBillingGroups ListCACertificates ListCertificateProviders ListCertificates
  ListCertificatesByCA ListCommandExecutions ListCommands ListCustomMetrics
  ListDetectMitigationActionsExecutions ListDetectMitigationActionsTasks ListDimensions
  ListDomainConfigurations ListFleetMetrics ListIndices ListJobExecutionsForJob
  ListJobExecutionsForThing ListJobTemplates ListJobs ListManagedJobTemplates ListMetricValues
  ListMitigationActions ListNamedShadowsForThing ListOTAUpdates ListOutgoingCertificates
  ListPackageVersions ListPackages ListPolicies ListPolicyPrincipals ListPolicyVersions
  ListPrincipalPolicies ListPrincipalThings ListPrincipalThingsV2 ListProvisioningTemplateVersions
  ListProvisioningTemplates ListRelatedResourcesForAuditFinding ListRetainedMessages
  ListRoleAliases ListSbomValidationResults ListScheduledAudits ListSecurityProfiles
  ListSecurityProfilesForTarget ListStreams ListSubscriptions ListTagsForResource
  ListTargetsForPolicy ListTargetsForSecurityProfile ListThingGroups ListThingGroupsForThing
  ListThingPrincipals ListThingPrincipalsV2 ListThingRegistrationTaskReports
  ListThingRegistrationTasks ListThingTypes ListThings ListThingsInBillingGroup
  ListThingsInThingGroup ListTopicRuleDestinations ListTopicRules ListTunnels ListV2LoggingLevels
  ListViolationEvents OpenTunnel Publish PutVerificationStateOnViolation Receive
  RegisterCACertificate RegisterCertificate RegisterCertificateWithoutCA RegisterThing
  RejectCertificateTransfer RemoveThingFromBillingGroup RemoveThingFromThingGroup ReplaceTopicRule
  RetainPublish RotateTunnelAccessToken SearchIndex SendDirectMessage SetDefaultAuthorizer
  SetDefaultPolicyVersion SetLoggingOptions SetV2LoggingLevel SetV2LoggingOptions
  StartAuditMitigationActionsTask StartCommandExecution StartDetectMitigationActionsTask
  StartNextPendingJobExecution StartOnDemandAuditTask StartThingRegistrationTask
  StopThingRegistrationTask Subscribe TagResource TestAuthorization TestInvokeAuthorizer
  TransferCertificate UntagResource UpdateAccountAuditConfiguration UpdateAuditSuppression
  UpdateAuthorizer UpdateBillingGroup UpdateCACertificate UpdateCertificate
  UpdateCertificateProvider UpdateCommand UpdateCustomMetric UpdateDimension
  UpdateDomainConfiguration UpdateDynamicThingGroup UpdateEncryptionConfiguration
  UpdateEventConfigurations UpdateFleetMetric UpdateIndexingConfiguration UpdateJob
  UpdateJobExecution UpdateMitigationAction UpdatePackage UpdatePackageConfiguration
  UpdatePackageVersion UpdateProvisioningTemplate UpdateRoleAlias UpdateScheduledAudit
  UpdateSecurityProfile UpdateStream UpdateThing UpdateThingGroup UpdateThingGroupsForThing
  UpdateThingShadow UpdateThingType UpdateTopicRuleDestination ValidateSecurityProfileBehaviors
`);

/** What may come before the ":" of an action. */
export const SERVICES: readonly string[] = words(`
  a2c a4b access-analyzer account account-access acm acm-pca aco-automation action-recommendations
  activate agent-registry agentaccess-mcp aidevops aiops airflow airflow-serverless amplify
  amplifybackend amplifyuibuilder aoss apigateway app-integrations appconfig appfabric appflow
  application-autoscaling application-signals application-signals-mcp application-transformation
  applicationinsights appmesh appmesh-preview apprunner appstream appstudio appsync apptest aps
  arc-region-switch arc-zonal-shift arsenal artifact athena auditmanager autoscaling
  autoscaling-plans aws-external-anthropic aws-marketplace aws-marketplace-management aws-portal
  awsconnector b2bi backup backup-gateway backup-search backup-storage batch bcm-dashboards
  bcm-data-exports bcm-pricing-calculator bcm-recommended-actions bedrock bedrock-agentcore
  bedrock-mantle bedrock-websearch billing billingconductor braket budgets bugbust cases cassandra
  ce chatbot chime cleanrooms cleanrooms-ml cloud9 clouddirectory cloudformation cloudfront
  cloudfront-keyvaluestore cloudhsm cloudsearch cloudshell cloudtrail cloudtrail-data cloudwatch
  codeartifact codebuild codecatalyst codecommit codeconnections codedeploy
  codedeploy-commands-secure codeguru codeguru-profiler codeguru-reviewer codeguru-security
  codepipeline codestar codestar-connections codestar-notifications codewhisperer cognito-identity
  cognito-idp cognito-sync comprehend comprehendmedical compute-optimizer config connect
  connect-campaigns consoleapp consolidatedbilling controlcatalog controltower
  cost-optimization-hub cur customer-verification databrew dataexchange datapipeline datasync
  datazone dax dbqms deadline detective devicefarm devops-guru directconnect discovery dlm dms
  docdb-elastic drs ds ds-data dsql dynamodb ebs ec2 ec2-instance-connect ec2messages ecr
  ecr-public ecs ecs-mcp eks eks-auth eks-mcp elasticache elasticbeanstalk elasticfilesystem
  elasticloadbalancing elasticmapreduce elastictranscoder elemental-activations
  elemental-appliances-software elemental-inference elemental-support-cases
  elemental-support-content emr-containers emr-serverless entityresolution es events
  eventsbilltoaws evidently evs execute-api finops-agent finspace finspace-api firehose fis fms
  forecast frauddetector freertos freetier fsx gamelift gameliftstreams geo geo-maps geo-places
  geo-routes glacier globalaccelerator glue grafana greengrass groundstation groundtruthlabeling
  guardduty health health-agent healthlake honeycode iam identity-sync identitystore
  identitystore-auth imagebuilder importexport inspector inspector-scan inspector2
  inspector2-telemetry interconnect internetmonitor invoicing iot iot-device-tester iotanalytics
  iotdeviceadvisor iotevents iotfleethub iotfleetwise iotjobsdata iotmanagedintegrations
  iotsitewise iottwinmaker iotwireless iq iq-permission ivs ivschat kafka kafka-cluster
  kafkaconnect kendra kendra-ranking kinesis kinesisanalytics kinesisvideo kms lakeformation
  lambda launchwizard lex license-manager license-manager-linux-subscriptions
  license-manager-user-subscriptions lightsail logs lookoutequipment lookoutmetrics lookoutvision
  m2 machinelearning macie2 managedblockchain managedblockchain-query mapcredits
  marketplacecommerceanalytics mechanicalturk mediaconnect mediaconvert mediaimport medialive
  mediapackage mediapackage-vod mediapackagev2 mediastore mediatailor medical-imaging memorydb mgh
  mgn migrationhub-orchestrator migrationhub-strategy mobileanalytics mobiletargeting monitron mpa
  mq neptune-db neptune-graph network-firewall network-security-director network-security-manager
  networkflowmonitor networkmanager networkmanager-chat networkmonitor nimble notifications
  notifications-contacts nova-act oam observabilityadmin odb omics one opensearch opsworks
  opsworks-cm organizations osis outposts panorama partnercentral
  partnercentral-account-management payment-cryptography payments pca-connector-ad
  pca-connector-scep pcs personalize pi pipes polly pricing pricingplanmanager private-networks
  profile proton purchase-orders q qapps qbusiness qdeveloper qldb quicksight ram rbin rds
  rds-data rds-db redshift redshift-data redshift-serverless refactor-spaces rekognition
  repostspace researchstudio resiliencehub resource-explorer resource-explorer-2 resource-groups
  rhelkb robomaker rolesanywhere route53 route53-recovery-cluster route53-recovery-control-config
  route53-recovery-readiness route53domains route53globalresolver route53profiles route53resolver
  rtbfabric rum s3 s3-object-lambda s3-outposts s3express s3files s3tables s3vectors sagemaker
  sagemaker-data-science-assistant sagemaker-geospatial sagemaker-mlflow
  sagemaker-unified-studio-mcp savingsplans scheduler schemas scn sdb secretsmanager security-ir
  securityagent securityhub securitylake serverlessrepo servicecatalog servicediscovery
  serviceextract servicequotas ses shield signer signin simspaceweaver sms sms-voice
  snow-device-management snowball sns social-messaging sqlworkbench sqs ssm ssm-contacts
  ssm-guiconnect ssm-incidents ssm-quicksetup ssm-sap ssmmessages sso sso-directory sso-oauth
  states storagegateway sts support support-console supportapp supportauthz supportplans
  sustainability swf synthetics tag tax textract thinclient timestream timestream-influxdb tiros
  tnb transcribe transfer transform transform-custom translate trustedadvisor ts
  user-subscriptions uxc vendor-insights verified-access verifiedpermissions voiceid vpc-lattice
  vpc-lattice-svcs vpce waf waf-regional wafv2 wam wellarchitected wickr wisdom workdocs worklink
  workmail workmailmessageflow workspaces workspaces-instances workspaces-web xray
`);
